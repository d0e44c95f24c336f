"""The scikit-learn classes. Each holds a `Model`, and adds scikit-learn's conventions to it."""

from gknn.estimators.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from gknn.estimators.graphs import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from gknn.estimators.regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from gknn.estimators.scaler import Scaler
from gknn.estimators.selection import KNeighborsClassifierCV

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "Scaler",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
