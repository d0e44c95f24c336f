"""Search and prediction over Dask collections, with the answers of one machine."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError("gknn.dask needs Dask. Install it with gknn's dask extra.") from error

from gknn.dask.classifier import KNeighborsClassifier
from gknn.dask.index import Index
from gknn.dask.mapping import predict

__all__ = ["Index", "KNeighborsClassifier", "predict"]
