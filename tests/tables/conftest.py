import pytest

from gknn.tables.dataset import prepare
from gknn.tables.labels import read_labelled
from gknn.tables.table import Choices, Reading


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and return the data set in it."""

    def read(content, reading=None, *, hold_out=None, **choices):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "table.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        labels = choices.pop("labels", None)
        choices = Choices(**choices)
        labelled = read_labelled(str(path), labels and str(labels), reading or Reading(), choices)
        return prepare(labelled, choices, hold_out=hold_out)

    return read
