"""Saves and loads any estimator or `Index`. docs/model-format.md describes the file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import gknn
from gknn.backends import as_array, on_host, to_host
from gknn.index import Index, Saved
from gknn.model import archive, selection
from gknn.model.archive import FilePath
from gknn.model.classification import Classification
from gknn.model.model import Model
from gknn.model.regression import Regression
from gknn.model.settings import Rule
from gknn.model.state import pack, pack_names, unpack, unpack_names
from gknn.planner import portable

if TYPE_CHECKING:
    from gknn.tables.columns import Columns

# A file names its class as users do, and `gknn` imports that class when it is asked for.
_KINDS = [name for name in dir(gknn) if name[0].isupper()]
_ROWS = ("rows", "unscaled_rows")  # the arrays that are too large to copy needlessly


def save(model: Any, path: FilePath) -> None:
    """Write a fitted estimator or an `Index` to one file, whole or not at all, with no pickle.

    Parameters
    ----------
    model : estimator or Index
        It is refused if only a pickle could keep it, as when its metric is a function.
    path : str or os.PathLike
        The file to write.

    Examples
    --------
    >>> import gknn, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gknn.save(gknn.Index([[0], [5]]), f"{folder}/rows.gknn")
    """
    ModelFile.of(model).write(path)


def load(path: FilePath, backend: str = "auto", *, mmap: bool = False) -> Any:
    """Return what `save` or `gknn fit` wrote, on any backend, whichever it was saved from.

    A model from `gknn fit` has `columns_`, whose `transform(frame)` encodes and fills a table as
    `gknn predict` would.

    Parameters
    ----------
    path : str or os.PathLike
        The file. One that is cut short, corrupt or from a newer version raises `ValueError`.
    backend : {"auto", "numpy", "cupy"}
        As for `Index`.
    mmap : bool
        Whether the training rows stay on disk.

    Examples
    --------
    >>> import gknn, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gknn.save(gknn.KNeighborsRegressor(1).fit([[0], [5]], [1, 2]), f"{folder}/model.gknn")
    ...     gknn.load(f"{folder}/model.gknn").predict([[4]])
    array([2.])
    """
    return ModelFile.read(path, mmap=mmap).build(backend)


@dataclass
class ModelFile:
    """All that a model file holds."""

    kind: str
    parameters: dict[str, Any]
    arrays: dict[str, np.ndarray]
    columns: "Columns | None" = None
    source: FilePath = "The model"

    @classmethod
    def of(cls, model: Any) -> "ModelFile":
        kind = type(model).__name__
        if kind not in _KINDS or type(model) is not getattr(gknn, kind):
            raise ValueError(f"Cannot save a {kind}. Pass one of gknn's {', '.join(_KINDS)}.")
        if kind == "Index":
            parameters = dict(model.params)
            arrays = pack("rows", model.data) | pack_names(model.columns)
        else:
            parameters, arrays = model.get_params(deep=False), model.export_state()
        if len(rows := getattr(model, "file_rows_", ())) == getattr(model, "n_samples_fit_", -1):
            arrays["file_rows"] = np.asarray(rows)
        # Only another `fit` would need a splitter or a scoring function.
        if not isinstance(parameters.get("cv"), int | None):
            parameters["cv"] = model.n_splits_
        if callable(parameters.get("scoring")):
            parameters["scoring"] = None
        return cls(kind, parameters, arrays, getattr(model, "columns_", None))

    def write(self, path: FilePath) -> None:
        parameters = dict(self.parameters) if self.kind == "Scaler" else portable(self.parameters)
        parameters.pop("backend", None)  # `load` sets it
        objects = {name: array for name, array in self.arrays.items() if array.dtype.hasobject}
        document = {
            "written_by": f"gknn {gknn.__version__}",
            "class": self.kind,
            "parameters": {name: _encode(value, name) for name, value in parameters.items()},
            "objects": {name: _encode(array.tolist(), name) for name, array in objects.items()},
            "columns": self.columns and self.columns.to_json(),
        }
        archive.write(path, document, {n: a for n, a in self.arrays.items() if n not in objects})

    @classmethod
    def read(cls, path: FilePath, *, mmap: bool = False) -> "ModelFile":
        # An index copies a map that can be written to, so the rows are in memory only once.
        document, mapped = archive.read(path, "r" if mmap else "c")
        try:
            arrays = {name: a if name in _ROWS else np.array(a) for name, a in mapped.items()}
            for name, values in document["objects"].items():
                arrays[name] = np.fromiter(_decode(values), object)
            parameters = {name: _decode(value) for name, value in document["parameters"].items()}
            columns = None
            if document["columns"] is not None:
                from gknn.tables.columns import Columns  # Arrow is slow to import

                columns = Columns.from_json(document["columns"])
            return cls(_KINDS[_KINDS.index(document["class"])], parameters, arrays, columns, path)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise archive.damage(path, error) from error

    def build(self, backend: str) -> Any:
        """Return the estimator or the `Index`."""
        parameters = dict(self.parameters)
        if self.kind != "Scaler":
            parameters["backend"] = backend
        try:
            if self.kind == "Index":
                saved = Saved(unpack("rows", self.arrays), unpack_names(self.arrays))
                return Index(saved, **parameters)
            model = getattr(gknn, self.kind)(**parameters).restore_state(self.arrays)
        except (LookupError, TypeError) as error:
            raise archive.damage(self.source, error) from error
        if self.columns is not None:
            model.columns_ = self.columns
        if "file_rows" in self.arrays:
            model.file_rows_ = self.arrays["file_rows"]
        return model

    def predictor(self, backend: str) -> tuple[Model, Rule]:
        """Return the model inside a classifier or a regressor, and the rule that it predicts by."""
        parameters, arrays = self.parameters | {"backend": backend}, self.arrays
        task = Regression if "targets" in arrays else Classification
        try:
            if "scores" in arrays:
                candidates = selection.candidates(parameters, arrays["candidates"])
                parameters |= candidates[selection.ranks(arrays["scores"]).argmin()]
            return Model.from_arrays(arrays, parameters, task), Rule.of(parameters)
        except (LookupError, TypeError) as error:
            raise archive.damage(self.source, error) from error


def _encode(value: Any, name: str) -> Any:
    """Return `value` as JSON. What JSON lacks becomes an object with one key, which names it."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | range):
        return [_encode(each, name) for each in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), name)}
    if isinstance(value, Mapping):
        return {"dict": [_encode(list(pair), name) for pair in value.items()]}
    if hasattr(value, "__array__") or not on_host(value):
        return {"array": _encode(to_host(as_array(value)).tolist(), name)}
    raise ValueError(
        f"Cannot save {name}, which holds a {type(value).__name__}: a model file keeps numbers and "
        "text, and no code. Use one of those, or else pickle the model."
    )


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decode, value))
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    makers: dict[str, Any] = {"float": float, "tuple": tuple, "dict": dict, "array": np.array}
    return makers[kind](_decode(content))
