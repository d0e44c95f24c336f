"""Times the classifier, the regressor and the choice of k beside scikit-learn.

Run as `python -m benchmarks.estimators`. A time covers fit and predict, on every core.
scikit-learn uses brute force, which beats its trees at these widths, and to
predict, the faster of float32 and float64. Answers are checked against its float64 ones.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV

import gknn
from benchmarks.timing import best_time, milliseconds

CANDIDATES = list(range(1, 31, 2))


class Case(NamedTuple):
    label: str
    ours: Callable[[], np.ndarray]
    theirs: list[Callable[[], np.ndarray]]  # one for each setting worth trying


def dataset(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Make float32 rows of ten overlapping classes."""
    rng = np.random.default_rng(0)
    labels, centres = rng.integers(10, size=n_rows), rng.normal(size=(10, n_features))
    rows = rng.normal(size=(n_rows, n_features)) + centres[labels] * 2 / np.sqrt(n_features)
    return rows.astype(np.float32), labels


def predict(cls: Any, rows: np.ndarray, y: np.ndarray, **params: Any) -> np.ndarray:
    """Fit on the rows that have a target, and predict the rest."""
    return cls(**params).fit(rows[: len(y)], y).predict(rows[len(y) :])


def our_scores(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    model = gknn.KNeighborsClassifierCV(CANDIDATES, cv=5, backend="numpy")
    return model.fit(rows, y).cv_results_["mean_test_score"]


def their_scores(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    model = neighbors.KNeighborsClassifier(algorithm="brute")  # which uses every core itself
    search = GridSearchCV(model, {"n_neighbors": CANDIDATES}, cv=5)
    return search.fit(rows, y).cv_results_["mean_test_score"]


def cases() -> Iterator[Case]:
    sizes = (100_000, 5000, 32), (100_000, 3000, 128), (1000, 100, 16)
    for (n, m, d), name in product(sizes, ("KNeighborsClassifier", "KNeighborsRegressor")):
        rows, y = dataset(n + m, d)
        theirs = partial(predict, getattr(neighbors, name), y=y[:n], algorithm="brute")
        yield Case(
            f"`{name}`, {n:,} rows, {m:,} queries, {d} features",
            partial(predict, getattr(gknn, name), rows, y[:n], backend="numpy"),
            [partial(theirs, rows.astype(dtype)) for dtype in (np.float32, np.float64)],
        )
    rows, y = dataset(16_000, 64)
    yield Case(
        "Choosing among 15 values of k by 5 folds, 16,000 rows, 64 features",
        partial(our_scores, rows, y),
        [partial(their_scores, rows.astype(np.float64), y)],
    )


def main() -> None:
    for n_features in (32, 64, 128):  # compiling happens once per install, so it is not timed
        rows, _ = dataset(5000, n_features)
        for screen in ("int8", "float32"):
            gknn.Index(rows, backend="numpy", algorithm=screen).search(rows, 5)
    print("| Task | gknn (ms) | scikit-learn (ms) | Speed-up | Answers that differ |")
    print("|---|--:|--:|--:|--:|")
    for case in cases():
        ours, answer = best_time(case.ours)
        timed = [best_time(setting) for setting in case.theirs]
        theirs, exact = min(seconds for seconds, _ in timed), timed[-1][1]
        wrong = np.count_nonzero(~np.isclose(answer, exact, rtol=1e-12))
        figures = f"{milliseconds(ours)} | {milliseconds(theirs)} | {theirs / ours:.1f}x"
        print(f"| {case.label} | {figures} | {wrong} of {len(answer):,} |", flush=True)


if __name__ == "__main__":
    main()
