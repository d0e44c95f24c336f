"""From Python 3.14, annotations are worked out late, where a method may hide a module's name."""

import inspect
import pkgutil
from importlib import import_module

import pytest
from sklearn.base import clone

import gknn

PACKAGES = ("gknn.estimators", "gknn.dask", "gknn.index")


@pytest.mark.parametrize("package", PACKAGES)
def test_every_signature_can_be_read(package):
    names = pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
    modules = [import_module(name) for name in (package, *(each.name for each in names))]
    classes = [c for m in modules for c in vars(m).values() if inspect.isclass(c)]
    ours = [c for c in classes if c.__module__.startswith("gknn")]
    methods = [f for c in ours for f in vars(c).values() if inspect.isfunction(f)]
    assert len(list(map(inspect.signature, methods))) > 20


def test_a_classifier_can_be_cloned():
    assert clone(gknn.KNeighborsClassifier(3)).n_neighbors == 3
