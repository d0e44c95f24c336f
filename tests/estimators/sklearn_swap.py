"""A pytest plugin that runs scikit-learn's own neighbours tests on gknn's classes.

PYTHONPATH=tests/estimators pytest -p sklearn_swap --pyargs sklearn.neighbors.tests.test_neighbors
"""

import json
import os
from collections import Counter, defaultdict
from pathlib import Path

import pytest

VERSION = "1.9.1"

# Tests of scikit-learn's private attributes, its trees' refusals and its helper functions.
NOT_PUBLIC = {
    "test_is_sorted_by_data": "a helper function of scikit-learn's",
    "test_sort_graph_by_row_values": "a helper function of scikit-learn's",
    "test_sort_graph_by_row_values_copy": "a helper function of scikit-learn's",
    "test_sort_graph_by_row_values_warning": "a helper function of scikit-learn's",
    "test_sort_graph_by_row_values_bad_sparse_format": "a helper function of scikit-learn's",
    "test_valid_metrics_has_no_duplicate": "a table of scikit-learn's",
    "test_auto_algorithm": "reads the private _fit_method",
    "test_neighbors_minkowski_semimetric_algo_warn": "reads the private _fit_method",
    "test_neighbors_minkowski_semimetric_algo_error": "a tree refuses p < 1",
    "test_predict_sparse_ball_kd_tree": "a tree refuses sparse queries",
}

# Functions, or function-argument cases, in which gknn differs on purpose. Each must fail.
DIFFERENT = {
    "test_k_and_radius_neighbors_duplicates": "among copies, gknn lists the lowest other row",
    **{
        f"test_neighbors_metrics-{metric}": "expects kd_tree to refuse a metric that gknn serves"
        for metric in (
            "braycurtis",
            "canberra",
            "haversine",
            "mahalanobis",
            "minkowski",
            "seuclidean",
        )
    },
}

outcomes = defaultdict(Counter)


def pytest_configure(config):
    import sklearn.neighbors

    from gknn import estimators
    from gknn.estimators.queries import KNeighborsMixin

    for name in estimators.__all__:
        if hasattr(sklearn.neighbors, name):
            setattr(sklearn.neighbors, name, getattr(estimators, name))
    # The tests use this class to tell whether an estimator takes k or a radius.
    sklearn.neighbors._base.KNeighborsMixin = KNeighborsMixin


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := NOT_PUBLIC.get(item.originalname):
            item.add_marker(pytest.mark.skip(reason=reason))
        last_argument = item.name.removesuffix("]").rpartition("-")[2]
        for case in (item.originalname, f"{item.originalname}-{last_argument}"):
            if case in DIFFERENT:
                item.add_marker(pytest.mark.xfail(reason=DIFFERENT[case], strict=True))


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        function = report.nodeid.split("::")[1].partition("[")[0]
        outcomes[function]["different" if hasattr(report, "wasxfail") else report.outcome] += 1


def pytest_sessionfinish():
    if path := os.environ.get("SWAP_OUTCOMES"):
        Path(path).write_text(json.dumps(outcomes))
