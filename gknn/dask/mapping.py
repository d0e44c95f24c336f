"""Maps a model that fits on one machine over queries that do not."""

import pickle
from functools import partial
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
from dask.delayed import delayed

from gknn.backends import to_host
from gknn.dask.blocks import framed, renumbering, whole_rows
from gknn.dask.classifier import KNeighborsClassifier
from gknn.dask.cluster import whole_worker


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

    The model is sent to each worker once. An array of queries gives an array. A data frame gives a
    series named "prediction" with the same index, or a data frame if each answer is a row of
    values, as it is with `method="predict_proba"`.
    """
    if not (isinstance(Q, da.Array) and Q.ndim == 2) and not hasattr(Q, "map_partitions"):
        raise ValueError(f"Q must be a 2-D Dask array or a Dask data frame, not {Q!r}.")
    if isinstance(model, KNeighborsClassifier):  # a task would wait for tasks, for ever
        raise ValueError("This model is already sharded over the workers. Call model.predict(Q).")
    meta, columns = _describe(model, method)
    parcel = delayed(Parcel(cloudpickle.dumps(model)), traverse=False)
    if not isinstance(Q, da.Array):
        answer = partial(_answer_frame, method=method, empty=meta, columns=columns)
        empty = framed(meta, Q._meta.index, columns)
        return Q.map_partitions(answer, parcel, meta=empty, enforce_metadata=False)
    Q = whole_rows(Q)
    starts = np.cumsum([0, *Q.chunks[0]])
    answer = partial(_answer_array, method=method, empty=meta, starts=starts)
    chunks = Q.chunks[0], *((width,) for width in meta.shape[1:])
    return Q.map_blocks(answer, parcel, chunks=chunks, drop_axis=[1] * (meta.ndim == 1), meta=meta)


def _describe(model: Any, method: str) -> tuple[np.ndarray, Any]:
    """Return the answer to no queries, and the names of its columns if they are classes."""
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    if method not in ("predict", "predict_proba") or not hasattr(model, method):
        raise ValueError(
            f"method must be predict or predict_proba, if the model has it: {method!r}."
        )
    classes = getattr(model, "classes_", None)
    if classes is None:
        return np.empty((0, len(model._outputs)) if getattr(model, "_is_2d", False) else 0), None
    if method == "predict_proba":
        if isinstance(classes, list):
            raise ValueError("predict_proba is mapped only for a model with one output.")
        return np.empty((0, len(classes))), classes
    outputs = classes if isinstance(classes, list) else [classes]
    outliers = map(np.atleast_1d, getattr(model, "outlier_label_", None) or [])
    dtypes = [each.dtype for each in (*outputs, *outliers)]
    is_mixed = len({dtype.kind in "biuf" for dtype in dtypes}) > 1
    shape = (0, len(outputs)) if isinstance(classes, list) else 0
    return np.empty(shape, object if is_mixed else np.result_type(*dtypes)), None


def _answer(block: Any, parcel: Parcel, method: str, empty: np.ndarray, place: Any) -> np.ndarray:
    with renumbering(place):
        return parcel.call(method, block).astype(empty.dtype) if block.shape[0] else empty


def _answer_array(
    block: Any, parcel: Parcel, method: str, empty: np.ndarray, starts: Any, block_id: Any = None
) -> np.ndarray:
    first, unknown = starts[block_id[0]], f"{{}} of chunk {block_id[0]}".format
    return _answer(block, parcel, method, empty, unknown if np.isnan(first) else int(first).__add__)


def _answer_frame(
    block: Any,
    parcel: Parcel,
    method: str,
    empty: np.ndarray,
    columns: Any,
    partition_info: Any = None,
) -> Any:
    def place(row: int) -> str:
        return f"{row} of partition {partition_info['number']} (index {block.index[row]})"

    return framed(_answer(block, parcel, method, empty, place), block.index, columns)
