"""The four pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gknn.backends import as_array, to_host
from gknn.core.columns import check_order, names_of
from gknn.plot.scene import Names, Scene
from gknn.plot.text import add_notes, axis_label

_GRID_LABEL_WIDTH = 18  # letters that fit along one of its axes
_CIRCLE: dict[str, Any] = {"s": 150, "facecolors": "none", "edgecolors": "black"}
_STAR: dict[str, Any] = {"s": 220, "marker": "*", "color": "black", "edgecolors": "white"}


def pairs(
    X: Any,
    y: Any,
    *,
    names: Names = None,
    class_names: Names = None,
    features: Sequence[int] | None = None,
    most: int = 6,
    axes: Any = None,
) -> np.ndarray:
    """Scatter each feature against each other, coloured by class, and return the grid of axes.

    Parameters
    ----------
    X, y : arrays of shape (n_rows, n_features) and (n_rows,)
        The rows and their labels.
    names, class_names : sequence of str, optional
        The names of the columns, and of the sorted distinct labels.
    features : sequence of int, optional
        The columns to draw; by default, all.
    most : int
        Of more features than this, those that best separate the classes are shown.
    axes : array of Axes, optional
        (d - 1, d - 1) for d features. Its lower triangle is used.

    Examples
    --------
    >>> pairs([[0, 1, 2], [3, 5, 4]], ["a", "b"]).shape
    (2, 2)
    """
    scene = Scene(X, y, names, class_names)
    features = scene.features(most, features)
    n = len(features) - 1
    if axes is None:
        size = (max(2.3 * n, 7), max(2.1 * n, 5.5))
        axes = plt.subplots(n, n, figsize=size, sharex="col", sharey="row", layout="constrained")[1]
    if (given := np.size(axes)) != n * n:
        raise ValueError(f"{n + 1} features need a grid of {n} x {n} axes, not {given} axes.")
    axes = np.reshape(axes, (n, n))
    style = scene.style(features)
    scene.spread(features)
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_axis_off()
            continue
        scene.scatter(ax, features[column], features[row + 1], scene.dot_size / n**0.5)
        ax.locator_params(nbins=4)
        if row == n - 1:
            ax.set_xlabel(axis_label(scene.names[features[column]], _GRID_LABEL_WIDTH), **style)
        if column == 0:
            ax.set_ylabel(axis_label(scene.names[features[row + 1]], _GRID_LABEL_WIDTH), **style)
    scene.legend(axes[0, -1], style, beside=n == 1)
    add_notes(axes[-1, 0], scene.notes, style, across_figure=n > 1)
    return axes


def neighbors(
    model: Any,
    X: Any,
    y: Any,
    query: Any,
    *,
    names: Names = None,
    class_names: Names = None,
    features: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one query with its neighbours circled.

    Parameters
    ----------
    model : KNeighborsClassifier
        Fitted on `X` and `y`.
    query : array of shape (n_features,)
        The point to classify.
    X, y, names, class_names, features
        As for `pairs`.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import gknn
    >>> X, y = [[0, 0], [1, 0], [5, 5]], ["a", "a", "b"]
    >>> neighbors(gknn.KNeighborsClassifier(2).fit(X, y), X, y, [1, 1]).get_title()
    'The 2 nearest to the star vote for a'
    """
    scene = Scene(X, y, names, class_names)
    _check_order(model, X)
    _check_order(model, query)
    point = to_host(as_array(query)).reshape(1, -1)
    vote = model.vote(_like_training(model, point))
    voters = vote.rows[0]
    across, up = features = scene.features(2, features)
    if scene.X.shape[1] > 2:
        scene.notes.append("Distances use every feature, so a neighbour may not look nearest here.")
    ax = ax or _new_axes()
    scene.scatter(ax, across, up, scene.dot_size)
    scene.scatter(ax, across, up, max(scene.dot_size, 30), voters)
    here, there = point[0, features].astype(float), scene.X[voters][:, features]
    spokes = np.stack([np.broadcast_to(here, there.shape), there], axis=1).reshape(-1, 2)
    ax.plot(*spokes.T, color="0.4", linewidth=0.7, zorder=0.9, gid="spokes")
    ax.scatter(there[:, 0], there[:, 1], gid="neighbors", **_CIRCLE)
    ax.scatter(here[0], here[1], zorder=3, gid="query", **_STAR)
    winner = scene.class_names[np.searchsorted(scene.classes, vote.labels[0])]
    outcome = f"are tied; the tie goes to {winner}" if vote.tied[0] else f"vote for {winner}"
    return _finish(ax, scene, features, f"The {len(voters)} nearest to the star {outcome}")


def regions(
    model: Any,
    X: Any,
    y: Any,
    *,
    names: Names = None,
    class_names: Names = None,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane by what `model`, a classifier fitted on two features, predicts there.

    Parameters
    ----------
    model, X, y, names, class_names, ax
        As for `neighbors`, but any classifier will do.
    resolution : int
        How many points to predict along each axis.

    Examples
    --------
    >>> import gknn
    >>> X, y = [[0, 0], [5, 5]], ["a", "b"]
    >>> regions(gknn.KNeighborsClassifier(1).fit(X, y), X, y, resolution=20).get_title()
    'Decision regions for k = 1'
    """
    scene = Scene(X, y, names, class_names)
    if scene.X.shape[1] != 2:
        raise ValueError(f"Decision regions need exactly 2 features, not {scene.X.shape[1]}.")
    _check_order(model, X)
    low, high = (end(scene.X, axis=0).astype(np.float64) for end in (np.nanmin, np.nanmax))
    margin = np.where(high > low, (high - low) / 20, 1)
    edges = np.linspace(low - margin, high + margin, resolution + 1)  # (resolution + 1, 2)
    grid = np.stack(np.meshgrid(*((edges[1:] + edges[:-1]) / 2).T), axis=-1).reshape(-1, 2)
    codes = np.searchsorted(scene.classes, model.predict(_like_training(model, grid)))
    ax = ax or _new_axes()
    ax.imshow(
        scene.colours(codes).reshape(resolution, resolution, 4)[..., :3] * 0.25 + 0.75,
        extent=(edges[0, 0], edges[-1, 0], edges[0, 1], edges[-1, 1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    scene.scatter(ax, 0, 1, scene.dot_size)
    k = getattr(model, "n_neighbors_", getattr(model, "n_neighbors", None))
    return _finish(ax, scene, [0, 1], "Decision regions" + (f" for k = {k}" if k else ""))


def accuracy(
    ks: Sequence[int], scores: Sequence[float], *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a score against k, and mark the first of the best.

    Parameters
    ----------
    ks, scores : sequences
        Each k, and its score.
    label : str, optional
        The score's name; by default it is an accuracy, and shown in per cent.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> accuracy([1, 3, 5], [0.8, 0.9, 0.9]).get_title()
    'The best k is 3'
    """
    ax = ax or _new_axes()
    best = int(np.argmax(scores))
    ax.plot(ks, scores, marker="o", markersize=4)
    ax.scatter(ks[best], scores[best], gid="best", **_CIRCLE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if label is None:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="k", ylabel=label or "Leave-one-out accuracy", title=f"The best k is {ks[best]}")
    ax.grid(alpha=0.3)
    return ax


def _new_axes() -> Axes:
    return plt.subplots(figsize=(7, 5), layout="constrained")[1]


def _check_order(model: Any, data: Any) -> None:
    """Refuse a data frame, or a row of one, that has the model's columns in another order."""
    given = names_of(data) or tuple(map(str, getattr(data, "axes", [()])[0]))
    check_order(tuple(getattr(model, "feature_names_in_", ())), given)


def _like_training(model: Any, points: np.ndarray) -> Any:
    """Return `points` with column names, if the model was fitted on a data frame."""
    if not hasattr(model, "feature_names_in_") or points.shape[1] != model.n_features_in_:
        return points
    import pyarrow as pa

    return pa.table(list(points.T), names=list(model.feature_names_in_))


def _finish(ax: Axes, scene: Scene, features: list[int], title: str) -> Axes:
    style = scene.style(features, title)
    ax.set_xlabel(axis_label(scene.names[features[0]]), **style)
    ax.set_ylabel(axis_label(scene.names[features[1]]), **style)
    ax.set_title(title, **style)
    scene.legend(ax, style)
    add_notes(ax, scene.notes, style)
    return ax
