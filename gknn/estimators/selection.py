"""Chooses k, the weighting and the tie rule by cross-validation, from one search per split."""

from collections.abc import Iterable, Iterator, Mapping
from math import isqrt
from typing import Any, ClassVar, Self

import numpy as np

from gknn.backends import Array, backend_of, move, namespace, on_host, to_host
from gknn.core.topk import Neighbors
from gknn.estimators import attributes
from gknn.estimators.classifiers import KNeighborsClassifier
from gknn.model import selection
from gknn.model.inputs import read_targets
from gknn.model.model import Model
from gknn.model.selection import CHOSEN
from gknn.model.settings import CHANGED, LEARNED, Rule
from gknn.model.state import State
from gknn.model.targets import times
from gknn.threads import lock_of

LARGEST_DEFAULT_K = 51


class KNeighborsClassifierCV(KNeighborsClassifier):
    """A `KNeighborsClassifier` that picks its own settings by cross-validation.

    The k nearest are the start of any larger result, so one search per split scores them all.
    Of equal scores, the smallest k wins, then the first weighting and tie rule listed.

    Parameters
    ----------
    n_neighbors : iterable of int, default=None
        The candidates. By default, the odd numbers up to √n, or up to 51 if that is less.
    weights, tie_break
        One setting, or a list of candidates.
    cv : int, splitter or list of splits, default=None
        By default, leave-one-out. A splitter's `groups` go to `fit`.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name; by default, accuracy, weighted as the votes are.
    temperature, class_weight, metric, scale, ...
        As for `KNeighborsClassifier`, whose attributes it has too.

    Attributes
    ----------
    n_neighbors_, weights_, tie_break_, best_params_, best_score_, best_index_
        The winner, with which it predicts.
    cv_results_, n_splits_
        Every candidate's settings and scores, under the keys that `GridSearchCV` uses.

    Examples
    --------
    >>> model = KNeighborsClassifierCV([1, 3]).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
    >>> model.n_neighbors_, model.best_score_
    (1, 1.0)
    """

    __metadata_request__fit: ClassVar = {"groups": None}
    n_neighbors: Any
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

    def export_state(self) -> State:
        """Return what `KNeighborsClassifier` does, with the values of k and their scores."""
        state, ks = super().export_state(), np.unique(self.cv_results_["param_n_neighbors"])
        # The state has the scores alone, and `restore_state` pairs them with the candidates again.
        if selection.candidates(vars(self), ks) != self.cv_results_["params"]:
            raise ValueError(CHANGED.format("weights or tie_break"))
        scores = [self.cv_results_[f"split{i}_test_score"] for i in range(self.n_splits_)]
        return state | {"candidates": ks, "scores": np.array(scores)}

    def restore_state(self, state: Mapping[str, np.ndarray]) -> Self:
        """Become fitted, from what an estimator with the same parameters has exported."""
        super().restore_state(state)
        self._choose(selection.candidates(vars(self), state["candidates"]), state["scores"])
        return self

    def _learn(
        self, X: Any, y: Any, classes: Any = None, anew: bool = False, **params: Any
    ) -> Self:
        groups = params.pop("groups", None)
        with lock_of(self):
            if self.__sklearn_is_fitted__() and not anew:  # later rows change no setting
                return super()._learn(X, y, classes, **params)
            attributes.forget(self)
            self._check_parameters()
            whole = self._plain()._learn(X, y, classes, **params)
            n_rows, ks = whole.n_samples_fit_, self.n_neighbors
            if n_rows < 2:
                raise ValueError("Cross-validation needs 2 rows or more, but X has 1 sample.")
            usual = range(1, min(isqrt(n_rows), LARGEST_DEFAULT_K) + 1, 2)
            candidates = selection.candidates(vars(self), usual if ks is None else ks)
            scores = self._scores(whole, candidates, X, read_targets(y, n_rows), groups)
            self._choose(candidates, np.array(list(scores)))
            attributes.note_columns(self, X)
            self._hold(whole._model)
        return self

    def _scores(
        self, whole: "Replay", candidates: list[dict[str, Any]], X: Any, y: np.ndarray, groups: Any
    ) -> Iterator[list[float]]:
        """Yield every candidate's score, split after split."""
        scorer, targets = self._scorer(whole), whole._model.targets
        weights = score_weights = targets.sample_weight and targets.sample_weight.values
        # Plain accuracy would undo `class_weight` by picking k = 1, so the default is weighted.
        for labels, by_class in zip(targets.outputs, targets.class_weights, strict=True):
            if self.scoring is None and by_class is not None:
                score_weights = times(score_weights, by_class[labels.codes.values])
        if self._leaves_one_out(whole._model):
            yield whole.score_all(candidates, scorer, None, X, y, score_weights)
            return
        from sklearn.model_selection import check_cv  # slow to import

        rows = self._as_rows(self._unwrapped(X))
        host_rows = rows if on_host(rows) else np.empty((len(y), 1))
        for train, test in check_cv(self.cv, y, classifier=True).split(host_rows, y, groups):
            with backend_of(rows).active():
                kept, left = (move(np.asarray(each), namespace(rows)) for each in (train, test))
                usable = rows[:, kept] if self._metric_is("precomputed") else rows
                known, unseen = usable[kept], usable[left]
            fold = self._plain().fit(known, y[train], sample_weight=_some(weights, train))
            test_weights = _some(score_weights, test)
            yield fold.score_all(candidates, scorer, unseen, unseen, y[test], test_weights)

    def _leaves_one_out(self, model: Model) -> bool:
        """Tell whether one search of all rows gives the scores asked for."""
        if type(self.cv).__name__ != "LeaveOneOut":
            return self.cv is None
        settings, weights = model.training.settings, model.targets.sample_weight
        learned = settings.scale, settings.class_weight, weights, LEARNED.get(settings.metric_name)
        return self.scoring in (None, "accuracy") and all(each is None for each in learned)

    def _scorer(self, estimator: KNeighborsClassifier) -> Any:
        if self.scoring is None:
            return Replay.score
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one scorer or its name, not {self.scoring!r}.")
        from sklearn.metrics import check_scoring  # slow to import

        return check_scoring(estimator, self.scoring)

    def _plain(self) -> "Replay":
        names = Replay().get_params().keys() - set(CHOSEN)
        return Replay(**{name: getattr(self, name) for name in names})

    def _choose(self, candidates: list[dict[str, Any]], scores: np.ndarray) -> None:
        """Record the (n_splits, n_candidates) `scores`, and the winner."""
        if not len(scores):
            raise ValueError("cv gave no splits. A generator of splits can be used only once.")
        means, ranks = selection.mean_scores(scores), selection.ranks(scores)
        if np.isnan(means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every candidate.")
        self.cv_results_: dict[str, Any] = {
            "params": candidates,
            **{f"param_{name}": np.array([each[name] for each in candidates]) for name in CHOSEN},
            **{f"split{i}_test_score": np.array(split) for i, split in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            "rank_test_score": ranks,
        }
        self.n_splits_, self.best_index_ = len(scores), int(ranks.argmin())
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(means[self.best_index_])
        self.n_neighbors_, self.weights_, self.tie_break_ = map(self.best_params_.get, CHOSEN)

    def _rule(self) -> Rule:
        return Rule.of(vars(self) | {name: getattr(self, f"{name}_") for name in CHOSEN})

    def _check_parameters(self) -> None:
        for candidate in selection.candidates(vars(self), 1):  # `_plain` checks the others
            Rule.of(vars(self) | candidate)


class Replay(KNeighborsClassifier):
    """What a scorer is given: a classifier that searches only once, and answers on the host."""

    def score_all(
        self, candidates: list[dict], scorer: Any, queries: Any, X: Any, y: Any, weights: Any
    ) -> list[float]:
        """Search `queries`, which the scorer knows as `X`, and score each candidate on them."""
        # A weights function among the candidates decides where the voters must be.
        weighting = max((each["weights"] for each in candidates), key=callable)
        widest = Rule.of(vars(self) | candidates[-1] | {"weights": weighting})
        self._X, self._found = X, self._model.voters(queries, widest)
        extra = {} if weights is None else {"sample_weight": weights}
        scores = []
        for candidate in candidates:
            self.n_neighbors, self.weights, self.tie_break = (candidate[name] for name in CHOSEN)
            scores.append(float(scorer(self, X, y, **extra)))
        return scores

    def _queries(self, X: Any) -> Neighbors:
        if X is not self._X:
            raise ValueError("A scorer must pass on the X that it is given, whole and unchanged.")
        return self._found

    def _deliver(self, result: Array, X: Any) -> np.ndarray:
        return to_host(result)


def _some(weights: Array | None, indices: Array) -> Array | None:
    return None if weights is None else weights[indices]
