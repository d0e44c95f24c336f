"""Picks the screen that should finish a job first; `devices` picks the device."""

import warnings
from collections.abc import Container, Mapping
from functools import cache
from typing import Any, NamedTuple

from gknn.planner.rates import RATES
from gknn.screens.base import Job, Screen
from gknn.screens.cpu.bits.screen import Bits
from gknn.screens.cpu.direct.screen import Direct
from gknn.screens.cpu.float32.screen import Float32
from gknn.screens.cpu.int8.screen import Int8, ProjectedInt8
from gknn.screens.cpu.native import library
from gknn.screens.cpu.tree.screen import Tree
from gknn.screens.cuda.direct import GpuDirect
from gknn.screens.cuda.fused import Fused
from gknn.screens.matmul import Matmul32, Matmul64
from gknn.screens.reference import Precomputed, Reference
from gknn.screens.sparse import Sparse

# From the least precise to the most: a screen hands queries on to a later one.
SCREENS: list[type[Screen]] = [
    Tree,
    Bits,
    ProjectedInt8,
    Int8,
    Fused,
    Matmul32,
    Float32,
    Matmul64,
    Direct,
    GpuDirect,
    Sparse,
    Precomputed,
    Reference,
]
HINTS = ("auto", "brute", "kd_tree", "ball_tree")  # scikit-learn's names leave the choice to us
LARGE_SECONDS = 1.0  # a job that takes longer for want of kernels says so


def portable(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return `parameters` as they leave this machine: needing no GPU, and no compiled screen."""
    backend, algorithm = parameters["backend"], parameters["algorithm"]
    return {
        **parameters,
        "backend": backend if backend == "numpy" else "auto",
        "algorithm": algorithm if algorithm in (*HINTS, "reference", "matmul") else "auto",
    }


def check_algorithm(algorithm: str, job: Job) -> None:
    """Refuse an `algorithm` that names no screen for the metric and backend of `job`."""
    names = dict.fromkeys(screen.name for screen in SCREENS if screen.serves(job))
    if not isinstance(algorithm, str) or algorithm not in names:
        reason = job.suits_kernels and library.obstacle()
        note = f" The CPU's kernels cannot run, since {reason}." if reason else ""
        raise ValueError(
            f"algorithm must be one of {', '.join(['auto', *names])} for these rows, the metric "
            f"{job.points.metric.name} and the {job.budget.backend.name} backend, "
            f"not {algorithm!r}.{note}"
        )


class Choice(NamedTuple):
    """What the planner has picked."""

    screen: type[Screen]
    seconds: float  # that a query will take
    build_seconds: float


def choose(
    job: Job, algorithm: str, built: Container[type[Screen]], after: type[Screen] | None = None
) -> Choice:
    """Pick the screen that `algorithm` names, or else the one expected to finish `job` first.

    With `after`, choose for the queries which that screen has handed on.
    """
    later = SCREENS if after is None else SCREENS[SCREENS.index(after) + 1 :]
    able = [screen for screen in later if screen.serves(job)]
    choices = {}
    for screen in [screen for screen in able if screen.name == algorithm] or able:
        build, query = map(seconds_for, screen.work(job))
        choices[Choice(screen, query, build)] = build * (screen not in built) + job.n_in_all * query
    best = min(choices, key=choices.__getitem__)
    is_large = choices[best] > LARGE_SECONDS * job.share
    if is_large and algorithm in HINTS and job.suits_kernels and library.obstacle():
        _warn_of_no_kernels()
    return best


def seconds_for(steps: dict[str, float]) -> float:
    """Return how long so many of each step take."""
    return sum([RATES[step] * count for step, count in steps.items()])


@cache
def _warn_of_no_kernels() -> None:
    warnings.warn(
        f"gknn is searching without its kernels, several times more slowly, since "
        f"{library.obstacle()}. Results are unaffected.",
        RuntimeWarning,
        stacklevel=2,
    )
