"""Exact k-nearest neighbours, fast, with the same bits on NumPy and CuPy."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each public name is imported on first use, so that `import gknn` costs nothing.
_HOMES = {
    "Index": "index",
    "Scaler": "estimators",
    "NearestNeighbors": "estimators",
    "KNeighborsClassifier": "estimators",
    "KNeighborsClassifierCV": "estimators",
    "KNeighborsRegressor": "estimators",
    "KNeighborsTransformer": "estimators",
    "RadiusNeighborsClassifier": "estimators",
    "RadiusNeighborsRegressor": "estimators",
    "RadiusNeighborsTransformer": "estimators",
    "kneighbors_graph": "estimators",
    "radius_neighbors_graph": "estimators",
    "save": "model.files",
    "load": "model.files",
}
_MODULES = ("plot", "dask", "progress")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"gknn.{name}")
    if name in _HOMES:
        globals()[name] = value = getattr(import_module(f"gknn.{_HOMES[name]}"), name)
        return value
    raise AttributeError(f"module 'gknn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
