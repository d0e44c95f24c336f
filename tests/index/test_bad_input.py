"""What has no answer is refused, with its cause."""

import numpy as np
import pytest

import gknn

X = np.arange(6.0).reshape(3, 2)


def spoilt(value):
    rows = X.copy()
    rows[2, 1] = value
    return rows


BAD_ROWS = {
    "NaN at row 2, column 1": spoilt(np.nan),
    "infinity at row 2, column 1": spoilt(-np.inf).astype(np.float32),
    "overflow": spoilt(3e200),
    "empty": X[:0],
    "2-D|2D": X[0],
    "numeric": [["a", "b"]],
    "(?i)complex": X + 1j,
    "rectangular": [[1, 2], [3]],
    "masked": np.ma.masked_greater(X, 4),
}


@pytest.mark.parametrize("cause", BAD_ROWS)
def test_bad_rows_and_queries(backend, cause):
    with pytest.raises(ValueError, match=cause):
        gknn.Index(BAD_ROWS[cause], backend=backend)
    with pytest.raises(ValueError, match=cause):
        gknn.Index(X, backend=backend).search(BAD_ROWS[cause], 1)


def test_a_bad_cell_far_down_is_named(xp, backend):
    rows = np.zeros((300_000, 2), np.float32)
    rows[[123_456, 299_999], 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 123456, column 1"):
        gknn.Index(xp.asarray(rows), backend=backend, n_jobs=1)


@pytest.mark.parametrize(
    ("Q", "k", "cause"),
    [
        (X, 4, "k = 4 .* n = 3"),
        (None, 3, "k = 3 .* n = 2 other"),
        (X, 0, "whole number"),
        (X, 1.5, "whole number"),
        (X[:, :1], 1, "has 1 features.* 2"),
    ],
)
def test_bad_searches(Q, k, cause):
    with pytest.raises(ValueError, match=cause):
        gknn.Index(X).search(Q, k)


@pytest.mark.parametrize("radius", [-1, np.nan, "1", [1, 2]])
def test_bad_radii(radius):
    with pytest.raises(ValueError, match="radius must be"):
        gknn.Index(X).within(X, radius)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("metric", "euclid"),
        ("backend", "gpu"),
        ("algorithm", "hnsw"),
        ("n_jobs", 0),
        ("memory_limit", "1GB"),
        ("memory_limit", -1),
    ],
)
def test_bad_options(option, value):
    with pytest.raises(ValueError, match=f"{option}.*{value}"):
        gknn.Index(X, **{option: value})
