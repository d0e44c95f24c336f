"""Keeps the fitted attributes that scikit-learn expects of any estimator."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from gknn.backends import Array
from gknn.core.columns import check_order, names_of
from gknn.model.state import State, pack, pack_names, unpack, unpack_names


def forget(estimator: Any) -> None:
    """Remove all that `fit` has set."""
    for name in list(vars(estimator)):
        if name.endswith("_") or name in ("_model", "_columns"):
            delattr(estimator, name)


def note_columns(estimator: Any, X: Any) -> None:
    """Note the column names of the training rows. scikit-learn keeps them only if they are text."""
    if hasattr(X, "columns"):
        validate_data(estimator, X, skip_check_array=True)
    estimator._columns = () if hasattr(estimator, "feature_names_in_") else names_of(X)


def check_columns(estimator: Any, X: Any, rows: Array) -> None:
    """Refuse `X`, which is viewed as `rows`, if its columns are not those of the training rows."""
    is_named = hasattr(X, "columns") or hasattr(estimator, "feature_names_in_")
    if is_named or rows.shape[1] != estimator.n_features_in_:
        validate_data(estimator, X if is_named else rows, reset=False, skip_check_array=True)
        check_order(estimator._columns, names_of(X))


def export_columns(estimator: Any) -> State:
    """Return the column names as arrays; `restore_columns` takes them back."""
    if hasattr(estimator, "feature_names_in_"):
        return pack("feature_names", estimator.feature_names_in_)
    return pack_names(estimator._columns)


def restore_columns(estimator: Any, state: Mapping[str, np.ndarray]) -> None:
    if "feature_names" in state:
        estimator.feature_names_in_ = unpack("feature_names", state)
    estimator._columns = unpack_names(state)


def upgraded(pickled: dict[str, Any], restore: Callable[[State, dict], Any]) -> dict[str, Any]:
    """Return an estimator's `pickled` attributes as they are kept now.

    An earlier pickle has arrays in place of the model, which `restore(state, parameters)` makes.
    """
    if "_state" not in pickled:
        return pickled
    kept: dict[str, Any] = {"_columns": (), **pickled}
    as_fitted = kept | kept.pop("_built_in_", {}) | {"metric": kept.get("effective_metric_")}
    as_fitted |= {"p": None, "metric_params": kept.pop("effective_metric_params_", None)}
    kept.pop("scaler_", None)
    kept["_model"] = restore(kept.pop("_state"), as_fitted)
    return kept
