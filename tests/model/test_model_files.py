import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold

import gknn
from gknn.index.maps import is_mapped

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(60, 3)) * [1, 10, 100], rng.normal(size=(9, 3))
CODES = rng.integers(3, size=60)
WORDS = np.array(["007", "好", "=1+1"])[CODES]
MIXED = np.fromiter([[(1, 2), "a", 3][code] for code in CODES], object)


def answers(model, queries):
    methods = ["predict", "predict_proba", "kneighbors", "transform", "radius_neighbors_graph"]
    found = [getattr(model, name)(queries) for name in methods if hasattr(model, name)]
    return [each.toarray() if sparse.issparse(each) else each for each in found]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gknn"


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gknn.KNeighborsClassifier(4, scale="zscore", tie_break="nearest"), WORDS),
        (gknn.KNeighborsClassifier(class_weight={0: 2.5}, p=np.inf), CODES),
        (gknn.KNeighborsClassifier(), WORDS.astype(object)),
        (gknn.KNeighborsClassifier(), MIXED),
        (gknn.KNeighborsClassifier(), np.datetime64("2024-01-01") + CODES),
        (gknn.KNeighborsClassifier(metric_params={"w": np.arange(3.0)}), np.c_[CODES, -CODES]),
        (gknn.KNeighborsClassifierCV(range(1, 6), weights=("uniform", "distance")), CODES),
        (gknn.KNeighborsClassifierCV(cv=KFold(3)), CODES > 0),
        (gknn.KNeighborsRegressor(np.int64(3), scale="sigmoid", metric="mahalanobis"), X[:, :2]),
        (gknn.RadiusNeighborsClassifier(30, outlier_label="most_frequent"), WORDS),
        (gknn.RadiusNeighborsRegressor(np.inf, weights="distance"), X[:, 0]),
        (gknn.NearestNeighbors(metric="cosine"), None),
        (gknn.KNeighborsTransformer(scale="minmax"), None),
        (gknn.RadiusNeighborsTransformer(radius=40), None),
        (gknn.Scaler("sigmoid"), None),
    ],
    ids=range(15),
)
def test_every_estimator_comes_back_with_the_same_bits(path, model, y):
    model = clone(model).fit(X, y)
    gknn.save(model, path)
    for mmap in [False, True]:
        loaded = gknn.load(path, mmap=mmap)
        assert type(loaded) is type(model)
        np.testing.assert_equal(answers(loaded, Q), answers(model, Q))


def test_parameters_names_and_weights_are_kept(path):
    frame, queries = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, Q))
    model = gknn.KNeighborsClassifier(7, weights="distance", n_jobs=1, class_weight={"好": 2})
    gknn.save(model.fit(frame, WORDS, sample_weight=CODES), path)
    loaded = gknn.load(path)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_equal(answers(loaded, queries), answers(model, queries))
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(queries[["b", "a", "c"]])


@pytest.mark.parametrize("convert", [np.float16, np.asfortranarray, sparse.csr_array])
def test_an_index_from_any_backend_loads_on_numpy(path, backend, convert):
    index = gknn.Index(convert(X[:40]), "manhattan", backend=backend)
    index.add(convert(X[40:]))
    gknn.save(index, path)
    loaded = gknn.load(path, "numpy")
    assert loaded.plan(1, 1).backend == "numpy"
    np.testing.assert_equal(loaded.search(convert(Q), 5), index.search(convert(Q), 5))


def test_an_estimator_from_any_backend_loads_on_numpy(path, backend):
    model = gknn.KNeighborsClassifier(weights="distance", scale="zscore", backend=backend)
    gknn.save(model.fit(X, WORDS), path)
    np.testing.assert_equal(answers(gknn.load(path, "numpy"), Q), answers(model, Q))


def test_rows_are_mapped_only_on_request_and_may_be_saved_over(path):
    gknn.save(gknn.Index(X), path)
    assert not is_mapped(gknn.load(path, "numpy").data)
    mapped = gknn.load(path, "numpy", mmap=True)
    assert is_mapped(mapped.data)
    assert mapped.data.ctypes.data % 64 == 0
    gknn.save(mapped, path)
    assert np.array_equal(np.load(path, allow_pickle=False)["rows"], X)


def test_what_needs_a_pickle_is_refused_before_any_writing(path):
    for model, message in [
        (gknn.KNeighborsClassifier(weights=np.ones_like).fit(X, CODES), "Cannot save weights"),
        (gknn.Index(X, lambda a, b: 0.0), "Cannot save metric"),
        (gknn.KNeighborsClassifier(), "not fitted"),
        ([1, 2], "Cannot save a list"),
    ]:
        with pytest.raises(ValueError, match=message):
            gknn.save(model, path)
    assert list(path.parent.iterdir()) == []


def test_a_cut_or_changed_file_is_refused_or_gives_the_same_answers(path):
    model = gknn.KNeighborsClassifier(scale="minmax").fit(X[:12], WORDS[:12])
    gknn.save(model, path)
    whole, expected = path.read_bytes(), answers(model, Q)
    for position in range(0, len(whole), 7):
        path.write_bytes(whole[:position])
        with pytest.raises(ValueError, match=r"cut short or corrupt|not a gknn model"):
            gknn.load(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            loaded = gknn.load(path)
        except ValueError as error:
            refusal = str(error)
        else:  # a byte that nothing depends on, such as a date
            np.testing.assert_equal(answers(loaded, Q), expected)
            continue
        assert "corrupt" in refusal or "not a gknn model" in refusal


def test_a_newer_version_is_refused(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "gknn-model", "version": 2}))
    with pytest.raises(ValueError, match=r"format 2.*upgrade gknn"):
        gknn.load(path)


def test_a_compressed_model_is_refused_before_it_is_inflated(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", " " * 2**23)
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"model\.json has been compressed"):
        gknn.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


def test_a_version_1_file_still_loads():
    # Never write this file again. It is `gknn fit -k 2 --tie-break nearest` of:
    #   id,mass,coat,kind / 1,0,fur,007 / 2,4,fur,好 / 3,?,wool,007 / 4,8,wool,好
    model = gknn.load(Path(__file__).with_name("version-1.gknn"))
    vote = model.vote(model.columns_.transform({"coat": ["Fur", "wool"], "mass": [3, None]}))
    assert vote.labels.tolist() == ["好", "007"]
    assert vote.distances.tolist() == [[1 / 8, 3 / 8], [0, 4 / 8]]
    assert model.file_rows_[vote.rows].tolist() == [[3, 2], [4, 5]]


@pytest.mark.parametrize(
    "change",
    [{"weights": ["distance", "uniform"]}, {"weights": "uniform"}, {"tie_break": "nearest"}],
)
def test_candidates_changed_since_fit_are_not_saved(tmp_path, change):
    model = gknn.KNeighborsClassifierCV([2, 4], weights=["uniform", "distance"]).fit(X, CODES)
    fitted, path = model.get_params(), tmp_path / "m.gknn"
    with pytest.raises(ValueError, match="weights or tie_break has changed since fit"):
        gknn.save(model.set_params(**change), path)
    gknn.save(model.set_params(**fitted), path)
    assert gknn.load(path).best_params_ == model.best_params_
    assert np.array_equal(gknn.load(path).predict_proba(Q), model.predict_proba(Q))
