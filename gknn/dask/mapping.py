"""Maps a model that fits on one machine over queries that do not."""

import pickle
from functools import partial
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.utils.validation import check_is_fitted

from gknn.backends import to_host
from gknn.dask.blocks import renumbering, whole_rows
from gknn.dask.classifier import KNeighborsClassifier
from gknn.dask.cluster import whole_worker
from gknn.dask.frames import Layout, are_text
from gknn.estimators.base import NeighborsBase


class Parcel:
    """A model that stays pickled until a worker uses it, so that each picks its own backend."""

    def __init__(self, pickled: bytes) -> None:
        self.contents: Any = pickled
        self.size = len(pickled)

    def __sizeof__(self) -> int:
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self.contents
        return Parcel, (contents if isinstance(contents, bytes) else cloudpickle.dumps(contents),)

    def call(self, method: str, block: Any) -> np.ndarray:
        with whole_worker():
            if isinstance(self.contents, bytes):
                self.contents = pickle.loads(self.contents)
            return to_host(getattr(self.contents, method)(block))


def predict(model: Any, Q: Any, method: str = "predict") -> Any:
    """Return, lazily, a fitted classifier's or regressor's answers to the Dask collection `Q`.

    Parameters
    ----------
    model : estimator
        It is sent to each worker once.
    Q : Dask array or data frame
        An array gives an array. A data frame gives a series named "prediction" with the same
        index, or a data frame if each answer is a row of values.
    method : {"predict", "predict_proba"}
        What to call on `model`.

    Examples
    --------
    >>> import gknn
    >>> model = gknn.KNeighborsRegressor(1).fit([[0], [5]], [10, 20])
    >>> predict(model, da.from_array([[1], [4]], chunks=1)).compute()
    array([10., 20.])
    """
    if not (isinstance(Q, da.Array) and Q.ndim == 2) and not hasattr(Q, "map_partitions"):
        raise ValueError(f"Q must be a 2-D Dask array or a Dask data frame, not {Q!r}.")
    if isinstance(model, KNeighborsClassifier):  # a task would wait for tasks, for ever
        raise ValueError("This model is already sharded over the workers. Call model.predict(Q).")
    layout = _describe(model, method)
    meta = layout.empty
    parcel = delayed(Parcel(cloudpickle.dumps(model)), traverse=False)
    if not isinstance(Q, da.Array):
        answer = partial(_answer_frame, method=method, layout=layout)
        empty = layout.like(Q)
        return Q.map_partitions(answer, parcel, meta=empty, enforce_metadata=False)
    Q = whole_rows(Q)
    starts = np.cumsum([0, *Q.chunks[0]])
    answer = partial(_answer_array, method=method, empty=meta, starts=starts)
    chunks = Q.chunks[0], *((width,) for width in meta.shape[1:])
    return Q.map_blocks(answer, parcel, chunks=chunks, drop_axis=[1] * (meta.ndim == 1), meta=meta)


def _describe(model: Any, method: str) -> Layout:
    """Say what the answers of `method` will look like."""
    check_is_fitted(model)
    if method not in ("predict", "predict_proba") or not hasattr(model, method):
        raise ValueError(
            f"method must be predict or predict_proba, if the model has it: {method!r}."
        )
    classes = getattr(model, "classes_", None)
    if classes is None:
        targets = model._fitted().targets if isinstance(model, NeighborsBase) else None
        return Layout(np.empty((0, len(targets.outputs)) if targets and targets.is_2d else 0))
    if method == "predict_proba":
        if isinstance(classes, list):
            raise ValueError("predict_proba is mapped only for a model with one output.")
        return Layout(np.empty((0, len(classes))), classes=classes)
    outputs = classes if isinstance(classes, list) else [classes]
    outliers = map(np.atleast_1d, getattr(model, "outlier_label_", None) or [])
    labels = [*outputs, *outliers]
    dtypes = [each.dtype for each in labels]
    is_mixed = len({dtype.kind in "biuf" for dtype in dtypes}) > 1
    shape = (0, len(outputs)) if isinstance(classes, list) else 0
    empty = np.empty(shape, object if is_mixed else np.result_type(*dtypes))
    return Layout(empty, all(map(are_text, labels)))


def _answer(block: Any, parcel: Parcel, method: str, empty: np.ndarray, place: Any) -> np.ndarray:
    with renumbering(place):
        return parcel.call(method, block).astype(empty.dtype) if block.shape[0] else empty


def _answer_array(
    block: Any, parcel: Parcel, method: str, empty: np.ndarray, starts: Any, block_id: Any = None
) -> np.ndarray:
    first, unknown = starts[block_id[0]], f"{{}} of chunk {block_id[0]}".format
    return _answer(block, parcel, method, empty, unknown if np.isnan(first) else int(first).__add__)


def _answer_frame(
    block: Any, parcel: Parcel, method: str, layout: Layout, partition_info: Any = None
) -> Any:
    def place(row: int) -> str:
        return f"{row} of partition {partition_info['number']} (index {block.index[row]})"

    return layout.framed(_answer(block, parcel, method, layout.empty, place), block.index)
