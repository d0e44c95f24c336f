"""Chooses k, the weighting and the tie rule from one search."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import isqrt
from typing import Any, ClassVar, Self

import numpy as np

from gknn.backends import Array, move, namespace, to_host
from gknn.core import vote
from gknn.core.checks import check_count
from gknn.core.topk import Neighbors
from gknn.estimators.base import learned_names
from gknn.estimators.classifiers import KNeighborsClassifier
from gknn.estimators.inputs import check_choice, read_targets, read_weights
from gknn.estimators.predictors import check_weighting, times
from gknn.estimators.state import State

LARGEST_DEFAULT_K = 51
CHOSEN = ("n_neighbors", "weights", "tie_break")


class KNeighborsClassifierCV(KNeighborsClassifier):
    """A `KNeighborsClassifier` that picks its own settings by cross-validation.

    The k nearest are the start of any larger result, so one search per split scores them all.
    Of equal scores, the smallest k wins, then the first weighting and tie rule listed.

    Parameters
    ----------
    n_neighbors
        The candidates. By default, the odd numbers up to √n, or up to 51 if that is less.
    weights, tie_break
        One setting, or a list of candidates.
    cv
        None for leave-one-out; or a number of folds, a splitter or a list of splits.
    scoring
        A scikit-learn scorer or its name; by default, accuracy, weighted as the votes are.

    Attributes
    ----------
    n_neighbors_, weights_, tie_break_, best_params_, best_score_, best_index_
        The winner, with which it predicts.
    cv_results_
        Every candidate's settings and scores, under the keys that `GridSearchCV` uses.
    """

    __metadata_request__fit: ClassVar = {"groups": None}
    cv: Any
    scoring: Any

    def __init__(
        self,
        n_neighbors: Iterable[int] | int | None = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        weights: Any = "uniform",
        temperature: float = 1.0,
        tie_break: Any = "label",
        class_weight: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        backend: str = "auto",
        memory_limit: int | None = None,
    ) -> None:
        self._keep(locals())

    def _changed(self) -> Iterator[str]:
        yield from super()._changed()
        # The state has the scores alone, and `_restore` pairs them with the candidates again.
        if self._grid(self._counts().tolist()) != self.cv_results_["params"]:
            yield "weights or tie_break"

    def _counts(self) -> np.ndarray:
        return np.unique(self.cv_results_["param_n_neighbors"])

    def _learn(
        self, X: Any, y: Any, classes: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        if self.__sklearn_is_fitted__():  # later rows join the vote, but change no setting
            return super()._learn(X, y, classes, sample_weight)
        rows = self._read_new(X)
        n = rows.shape[0]
        y, weights = read_targets(y, n), read_weights(sample_weight, n)
        if n < 2:
            raise ValueError("Cross-validation needs 2 rows or more, but X has 1 sample.")
        candidates = self._candidates(n)
        whole = self._plain()._learn(X, y, classes, weights)
        stakes = self._stakes(whole, weights)
        if self._leaves_one_out(whole):
            scores = [self._score_all(whole, candidates, None, X, y, stakes)]
        else:
            scores = []
            for train, test in self._splits(rows, y, groups):
                known, held_out = self._parts(whole, rows, train, test)
                model = self._plain()._learn(known, y[train], None, _some(weights, train))
                scoring = held_out, y[test], _some(stakes, test)
                scores.append(self._score_all(model, candidates, held_out, *scoring))
        self._choose(candidates, np.array(scores))
        self.__dict__.update(whole._fitted_attributes())
        return self

    def _stakes(self, whole: KNeighborsClassifier, weights: Array | None) -> Array | None:
        """Return how much each row counts in a score.

        Plain accuracy would undo `class_weight` by picking k = 1, so the default is weighted by it.
        """
        for labels, by_class in zip(whole._outputs, whole._class_weights, strict=True):
            if self.scoring is None and by_class is not None:
                weights = times(weights, by_class[labels.codes.values])
        return weights

    def _leaves_one_out(self, whole: KNeighborsClassifier) -> bool:
        """Tell whether one search of all rows gives the scores asked for."""
        if type(self.cv).__name__ != "LeaveOneOut":
            return self.cv is None
        learned = self.scale, self.class_weight, whole._sample_weight, *learned_names(self.metric)
        return self.scoring in (None, "accuracy") and all(each is None for each in learned)

    def _splits(self, rows: Array, y: np.ndarray, groups: Any) -> Iterator[tuple[Any, Any]]:
        from sklearn.model_selection import check_cv

        on_host = rows if namespace(rows) is np else np.empty((len(y), 1))
        return check_cv(self.cv, y, classifier=True).split(on_host, y, groups)

    def _parts(self, whole: KNeighborsClassifier, rows: Array, *split: Any) -> tuple[Array, Array]:
        """Return the training rows of a `split`, and those held out."""
        with whole._index.backend.active():
            train, test = (move(np.asarray(numbers), namespace(rows)) for numbers in split)
            if self._metric_is("precomputed"):
                rows = rows[:, train]
            return rows[train], rows[test]

    def _score_all(
        self,
        model: KNeighborsClassifier,
        candidates: list[dict[str, Any]],
        queries: Array | None,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None,
    ) -> list[float]:
        """Search `queries` once, and score each candidate on the result."""
        scorer = self._scorer(model)
        model.n_neighbors = candidates[-1]["n_neighbors"]
        replay: Any = object.__new__(Replay)
        vars(replay).update(vars(model))
        replay._found, replay._queries = model._search(queries), X
        extra = {} if weights is None else {"sample_weight": weights}
        scores = []
        for candidate in candidates:
            vars(replay).update(candidate)
            scores.append(float(scorer(replay, X, y, **extra)))
        return scores

    def _scorer(self, model: KNeighborsClassifier) -> Any:
        if self.scoring is None:
            return Replay.score
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one scorer or its name, not {self.scoring!r}.")
        from sklearn.metrics import check_scoring

        return check_scoring(model, self.scoring)

    def _plain(self) -> KNeighborsClassifier:
        names = set(KNeighborsClassifier._get_param_names()) - set(CHOSEN)
        return KNeighborsClassifier(**{name: getattr(self, name) for name in names})

    def _candidates(self, n_rows: int) -> list[dict[str, Any]]:
        counts = self.n_neighbors
        if counts is None:
            counts = range(1, min(isqrt(n_rows), LARGEST_DEFAULT_K) + 1, 2)
        counts = sorted({check_count(k, "n_neighbors") for k in _listed(counts, "n_neighbors")})
        return self._grid(counts)

    def _grid(self, counts: list[int]) -> list[dict[str, Any]]:
        grid = product(counts, *(_listed(getattr(self, name), name) for name in CHOSEN[1:]))
        return [dict(zip(CHOSEN, settings, strict=True)) for settings in grid]

    def _choose(self, candidates: list[dict[str, Any]], scores: np.ndarray) -> None:
        """Record the (n_splits, n_candidates) `scores`, and the winner."""
        if not len(scores):
            raise ValueError("cv gave no splits. A generator of splits can be used only once.")
        means = np.ascontiguousarray(scores.T).mean(axis=1)
        if np.isnan(means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every candidate.")
        costs = np.where(np.isnan(means), np.inf, -means)
        self.cv_results_: dict[str, Any] = {
            "params": candidates,
            **{f"param_{name}": np.array([each[name] for each in candidates]) for name in CHOSEN},
            **{f"split{i}_test_score": split for i, split in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            "rank_test_score": np.searchsorted(np.sort(costs), costs) + 1,
        }
        self.n_splits_, self.best_index_ = len(scores), int(costs.argmin())
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(means[self.best_index_])
        self.n_neighbors_, self.weights_, self.tie_break_ = map(self.best_params_.get, CHOSEN)

    @property
    def _k(self) -> Any:
        return self.n_neighbors_

    @property
    def _weighting(self) -> Any:
        return self.weights_

    @property
    def _tie_break(self) -> Any:
        return self.tie_break_

    def _check_k(self) -> None:
        """Leave it to `_candidates`."""

    def _check_rule(self) -> None:
        for weighting in _listed(self.weights, "weights"):
            check_weighting(weighting)
        for tie_break in _listed(self.tie_break, "tie_break"):
            check_choice(tie_break, "tie_break", vote.TIE_BREAKS)

    def _export(self) -> State:
        scores = [self.cv_results_[f"split{i}_test_score"] for i in range(self.n_splits_)]
        return super()._export() | {"candidates": self._counts(), "scores": np.array(scores)}

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        super()._restore(state)
        self._choose(self._grid(state["candidates"].tolist()), np.array(state["scores"]))


class Replay(KNeighborsClassifier):
    """What a scorer is given: a classifier that has already searched, and answers on the host."""

    _found: Neighbors
    _queries: Any

    def _tables(self, X: Any) -> Iterable[Neighbors]:
        if X is not self._queries:
            raise ValueError("A scorer must pass on the X that it is given, whole and unchanged.")
        return self._batches(Neighbors(*(table[:, : self.n_neighbors] for table in self._found)))

    def _deliver(self, result: Array, X: Any) -> np.ndarray:
        return to_host(result)


def _some(weights: Array | None, rows: Array) -> Array | None:
    return None if weights is None else weights[rows]


def _listed(value: Any, name: str) -> list[Any]:
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if not values:
        raise ValueError(f"{name} lists no candidates.")
    return values
