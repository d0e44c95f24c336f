"""Screens shortlist rows, so that few distances need be measured. One planner picks among them."""

from collections.abc import Container, Iterable
from math import inf
from operator import itemgetter
from typing import NamedTuple

from gknn.screens.base import Job, Screen
from gknn.screens.cpu import startup
from gknn.screens.cpu.direct import Direct
from gknn.screens.cpu.floats import Floats
from gknn.screens.cpu.int8 import Int8, ProjectedInt8
from gknn.screens.cpu.tree import Tree
from gknn.screens.cuda.direct import GpuDirect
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
    Floats,
    Matmul64,
    Direct,
    GpuDirect,
    Sparse,
    Precomputed,
    Reference,
]
HINTS = ("auto", "brute", "kd_tree", "ball_tree")  # scikit-learn's names leave the choice to us


def portable(algorithm: str) -> str:
    """Return `algorithm`, unless it names a screen that another machine may lack."""
    return algorithm if algorithm in (*HINTS, "reference", "matmul") else "auto"


def check_algorithm(algorithm: str, job: Job) -> None:
    """Refuse an `algorithm` that names no screen for the metric and backend of `job`."""
    names = dict.fromkeys(screen.name for screen in SCREENS if screen.serves(job))
    if not isinstance(algorithm, str) or algorithm not in names:
        raise ValueError(
            f"algorithm must be one of {', '.join(['auto', *names])} for these rows, the metric "
            f"{job.points.metric.name} and the {job.resources.backend.name} backend, "
            f"not {algorithm!r}."
        )


class Choice(NamedTuple):
    """What the planner has picked."""

    screen: type[Screen]
    seconds: float  # that a query will take
    stopgap: bool = False  # a compiled screen may be faster, but is not yet worth starting


def choose(
    job: Job, algorithm: str, built: Container[type[Screen]], after: type[Screen] | None = None
) -> Choice:
    """Pick the screen that `algorithm` names, or else the one expected to finish `job` first.

    With `after`, choose for the queries which that screen has handed on.
    """
    later = SCREENS if after is None else SCREENS[SCREENS.index(after) + 1 :]
    able = [screen for screen in later if screen.serves(job)]

    def ranked(some: Iterable[type[Screen]]) -> list[tuple[float, type[Screen], float]]:
        works = []
        for screen in some:
            build, query = screen.cost(job)
            works.append((build * (screen not in built) + job.n_in_all * query, screen, query))
        return sorted(works, key=itemgetter(0))

    if algorithm not in HINTS and (named := ranked(s for s in able if s.name == algorithm)):
        return Choice(*named[0][1:])
    if job.is_compilable and (wait := startup.least_seconds()):  # spare a small job all imports
        work, screen, seconds = ranked(screen for screen in able if not screen.compiled)[0]
        if work <= job.share * wait:
            return Choice(screen, seconds, stopgap=True)
    least = inf
    for place, (work, screen, seconds) in enumerate(ranked(able)):
        if work >= least:
            break
        wait = startup.seconds(screen.variant(job.points)) if screen.compiled else 0.0
        if work + job.share * wait < least:
            least, best = work + job.share * wait, Choice(screen, seconds, place > 0)
    return best
