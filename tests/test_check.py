"""`gknn info --check`, as far as it is not printing."""

import numpy as np
import pytest

from gknn import check, planner
from gknn.screens.cuda.fused import Fused
from gknn.screens.matmul import Matmul64
from gknn.screens.reference import Reference


@pytest.fixture
def without_compiled_screens(monkeypatch):
    monkeypatch.setattr(planner, "SCREENS", [s for s in planner.SCREENS if not s.compiled])


def test_every_screen_agrees(tensor_cores, without_compiled_screens):
    outcomes = list(check.run())
    assert [outcome for outcome in outcomes if not outcome.agreed] == []
    assert {(outcome.backend, outcome.screen) for outcome in outcomes} == {
        ("numpy", "matmul"),
        ("numpy", "sparse"),
        ("cupy", "fused"),
        ("cupy", "matmul"),
        ("cupy", "direct"),
        ("cupy", "reference"),
    }
    fused = [outcome.case for outcome in outcomes if outcome.screen == Fused.name]
    assert {"ties", "scaling and weighted votes"} < set(fused)
    assert any(case.startswith("outliers (some handed on to") for case in fused)


@pytest.mark.parametrize("fault", ["one bit", "an error"])
def test_a_fault_is_reported_and_the_rest_still_run(monkeypatch, fault):
    class Faulty(Matmul64):
        name = "faulty"

        def search(self, *arguments):
            if fault == "an error":
                raise RuntimeError("broken")
            found, handed_on = super().search(*arguments)
            found.distances[0, 0] = np.nextafter(found.distances[0, 0], 1)
            return found, handed_on

    monkeypatch.setattr(planner, "SCREENS", [Faulty, Matmul64, Reference])
    outcomes = [o for o in check.run() if o.backend == "numpy" and o.case.startswith("ties")]
    assert [(o.screen, o.agreed) for o in outcomes] == [("faulty", False), ("matmul", True)]
    assert ("broken" in outcomes[0].case) == (fault == "an error")
