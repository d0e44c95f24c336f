import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from gknn.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert (self.status, self.err) == (0, "")
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        try:
            status = main([*words.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def frames(tmp_path):
    """Write train.csv and test.csv, whose classes overlap, and return both as data frames."""
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=260)
    values = (rng.normal(size=(260, 3)) + codes[:, None] * [1, -1, 0.5]) * [1, 1000, 0.01]
    frame = pd.DataFrame(values, columns=["a", "b", "c"])
    frame["kind"] = np.array(["ant", "bee", "cat"])[codes]
    train, test = frame[:200], frame[200:].reset_index(drop=True)
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    return train, test
