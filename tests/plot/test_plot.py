import io
import warnings

import matplotlib as mpl
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib import pyplot as plt
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gknn
from gknn import plot
from gknn.plot import text

mpl.use("agg")
rng = np.random.default_rng(0)
CODES = rng.integers(3, size=50)
X, y = rng.normal(size=(50, 3)) + CODES[:, None], np.array(["a", "b", "c"])[CODES]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def points(ax, gid):
    return next(each for each in ax.collections if each.get_gid() == gid).get_offsets().tolist()


def legend(ax):
    entries = zip(ax.get_legend().get_texts(), ax.get_legend().legend_handles, strict=True)
    return {label.get_text(): handle.get_color()[:3] for label, handle in entries}


def test_every_pair_is_drawn_in_the_colours_of_the_legend():
    given = plt.subplots(2, 2)[1]
    axes = plot.pairs(pd.DataFrame(X, columns=["p", "q", "r"]), y, axes=given)
    assert (axes == given).all()
    colours = legend(axes[0, 1])
    for ax, pair in [(axes[0, 0], [0, 1]), (axes[1, 0], [0, 2]), (axes[1, 1], [1, 2])]:
        (dots,) = ax.collections
        drawn = np.c_[dots.get_offsets(), dots.get_facecolors()[:, :3]]
        expected = np.c_[X[:, pair], [colours[label] for label in y]]
        assert sorted(drawn.tolist()) == sorted(expected.tolist())
    assert [axes[1, 1].get_xlabel(), axes[1, 0].get_ylabel(), plot.notes(axes[0, 0])] == [
        "q",
        "r",
        [],
    ]


def test_wide_long_data_is_cut_down_and_says_so():
    labels = np.r_[np.arange(20_000) % 40, 99]
    wide = rng.normal(size=(len(labels), 30))
    wide[:, [7, 21]] += labels[:, None]
    (ax,) = plot.pairs(wide, labels, most=2).flat
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("feature 8", "feature 22")
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 3000
    assert plot.notes(ax) == [
        "The 11 rarest classes are grey.",
        "Showing a random 3,000 of 20,001 rows.",
        "Showing the 2 of 30 features that best separate the classes.",
    ]


def test_the_nearest_rows_are_circled():
    frame, query = pd.DataFrame(X[:, :2], columns=["p", "q"]), [0.5, 1.0]
    with warnings.catch_warnings(action="error"):
        ax = plot.neighbors(gknn.KNeighborsClassifier(4).fit(frame, y), frame, y, query)
    nearest = cdist([query], frame)[0].argsort()[:4]
    assert points(ax, "neighbors") == X[nearest, :2].tolist()
    assert points(ax, "query") == [query]


def test_each_region_has_the_colour_of_its_nearest_row():
    ax = plot.regions(gknn.KNeighborsClassifier(1).fit(X[:, :2], y), X[:, :2], y, resolution=20)
    (image,), colours = ax.images, legend(ax)
    left, right, bottom, top = image.get_extent()
    for (row, column), _ in np.ndenumerate(np.empty((20, 20))):
        centre = (
            left + (right - left) * (column + 0.5) / 20,
            bottom + (top - bottom) * (row + 0.5) / 20,
        )
        pale = np.array(colours[y[cdist([centre], X[:, :2]).argmin()]]) / 4 + 0.75
        assert np.allclose(image.get_array()[row, column], pale)
    with pytest.raises(ValueError, match="exactly 2 features"):
        plot.regions(None, X, y)


def test_the_first_of_the_best_k_is_marked():
    given = plt.subplots()[1]
    assert plot.accuracy([1, 3, 5], [0.8, 0.9, 0.9], ax=given) is given
    assert points(given, "best") == [[3, 0.9]]


def test_names_are_drawn_letter_for_letter():
    names, classes = ["$x$", r"$\oops$"], ["_hidden", "$1 or $2", "a\0b"]
    (ax,) = plot.pairs(X[:, :2], y, names=names, class_names=classes).flat
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert all(f">{name}<" in svg.getvalue() for name in [*names, *classes[:2], "a b"])


def test_long_names_stay_whole_and_beside_their_own_axes():
    names = [f"{word}_CONCAVE_POINTS_MEASURED_AT_DAWN" for word in ["WORST", "MEAN", "MOST"]]
    question = "How satisfied are you with the food that we served, on a scale of one to five?"
    names += [question, "HorizontalDistanceToHydrology"]
    axes = plot.pairs(np.c_[X, X[:, :2]], y, names=names)
    axes[0, 0].figure.draw_without_rendering()
    labels = [ax.xaxis.label for ax in axes[-1]] + [ax.yaxis.label for ax in axes[:, 0]]
    boxes = [label.get_window_extent() for label in labels]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    letters = ["".join(text.split()) for text in names[:-1] + names[1:]]
    assert ["".join(label.get_text().split()) for label in labels] == letters


def test_chinese_is_drawn_in_a_font_that_has_it():
    if not any(text._letters(font.fname, {"密"}) for font in text._installed_fonts()):
        pytest.skip("no Chinese font is installed")
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each missing letter
        (ax,) = plot.pairs(X[:, :2], y, names=["密度", "含糖率"], class_names=list("是否瓜")).flat
        ax.figure.savefig(io.BytesIO())
    assert list(legend(ax)) == list("是否瓜")


def test_without_such_a_font_it_says_which_to_install(monkeypatch):
    monkeypatch.setattr(text, "_installed_fonts", list)
    with pytest.warns(UserWarning, match="No installed font has 密度.*Noto Sans CJK"):
        plot.pairs(X[:, :2], y, names=["密度", "x"])


def test_columns_in_another_order_are_refused():
    frame, labels = pd.DataFrame({"a": [0, 1], "b": [5, 3]}), [0, 1]
    model, swapped = gknn.KNeighborsClassifier(1).fit(frame, labels), frame[["b", "a"]]
    for other in [swapped, pa.table(swapped)]:
        with pytest.raises(ValueError, match="'b' is at position 0, not 1"):
            plot.regions(model, other, labels)
    for query in [swapped.iloc[0], swapped[:1], pa.table(swapped[:1])]:
        with pytest.raises(ValueError, match="'b' is at position 0, not 1"):
            plot.neighbors(model, frame, labels, query)


def test_an_arrow_table_names_the_axes():
    (ax,) = plot.pairs(pa.table({"p": X[:, 0], "q": X[:, 1]}), y).flat
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("p", "q")


def test_sparse_rows_are_refused_with_advice():
    with pytest.raises(ValueError, match=r"sparse.*toarray"):
        plot.pairs(csr_array(X), y)
