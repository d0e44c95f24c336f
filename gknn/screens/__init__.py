"""Screens shortlist rows, so that few distances need be measured. One planner picks among them."""

from gknn.screens.base import Job, Screen
from gknn.screens.cpu import startup
from gknn.screens.cpu.direct import Direct
from gknn.screens.cpu.int8 import Int8, ProjectedInt8
from gknn.screens.cpu.tree import Tree
from gknn.screens.cuda.fused import Fused
from gknn.screens.matmul import Matmul32, Matmul64
from gknn.screens.reference import Precomputed, Reference
from gknn.screens.sparse import Sparse

# From the least precise to the most: a screen hands queries on to a later one.
SCREENS: list[type[Screen]] = [
    Tree,
    ProjectedInt8,
    Int8,
    Fused,
    Matmul32,
    Matmul64,
    Direct,
    Sparse,
    Precomputed,
    Reference,
]
HINTS = ("auto", "brute", "kd_tree", "ball_tree")  # scikit-learn's names leave the choice to us


def check_algorithm(algorithm: str, job: Job) -> None:
    """Refuse an `algorithm` that is unknown, or does not serve the metric and backend of `job`."""
    if algorithm in HINTS:
        return
    names = dict.fromkeys(screen.name for screen in SCREENS if screen.serves(job))
    if not isinstance(algorithm, str) or algorithm not in names:
        raise ValueError(
            f"algorithm must be one of {', '.join(['auto', *names])} for these rows, the metric "
            f"{job.points.metric.name} and the {job.resources.backend.name} backend, "
            f"not {algorithm!r}."
        )


def choose(
    job: Job, algorithm: str, built: set[type[Screen]], after: type[Screen] | None = None
) -> type[Screen]:
    """Return the screen that `algorithm` names, or else the one expected to finish `job` first.

    With `after`, choose for the queries which that screen has handed on.
    """
    later = SCREENS if after is None else SCREENS[SCREENS.index(after) + 1 :]
    able = [screen for screen in later if screen.serves(job)]

    def seconds(screen: type[Screen]) -> float:
        cost = screen.cost(job)
        return (0.0 if screen in built else cost.build) + job.n_queries * cost.query

    if named := [screen for screen in able if screen.name == algorithm]:
        return min(named, key=seconds)
    best = min((screen for screen in able if not screen.compiled), key=seconds)
    least = seconds(best)
    if least <= job.share * startup.least_seconds():
        return best
    for work, _, screen in sorted((seconds(s), i, s) for i, s in enumerate(able) if s.compiled):
        if work < least:
            total = work + job.share * startup.seconds(screen.__name__, job.points)
            least, best = (total, screen) if total < least else (least, best)
    return best
