# The one list of public names. Editors and type checkers read it, and so does __init__.py.
# To them, `name as name` means that a name is public.
# ruff: noqa: I001 - sorting would repeat each module's name

from . import dask as dask, plot as plot, progress as progress
from .estimators import (
    KNeighborsClassifier as KNeighborsClassifier,
    KNeighborsClassifierCV as KNeighborsClassifierCV,
    KNeighborsRegressor as KNeighborsRegressor,
    KNeighborsTransformer as KNeighborsTransformer,
    NearestNeighbors as NearestNeighbors,
    RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    RadiusNeighborsRegressor as RadiusNeighborsRegressor,
    RadiusNeighborsTransformer as RadiusNeighborsTransformer,
    Scaler as Scaler,
    kneighbors_graph as kneighbors_graph,
    radius_neighbors_graph as radius_neighbors_graph,
)
from .index import Index as Index
from .model.files import load as load, save as save

__version__: str
