import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "gknn",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("gknn")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    if not (folder := os.environ.get("GKNN_DATA")):
        pytest.skip("GKNN_DATA is not set")
    return Path(folder)


@pytest.fixture(params=["numpy"])
def backend(request):
    """The name of each backend in turn."""
    return request.param
