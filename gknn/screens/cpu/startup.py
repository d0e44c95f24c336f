"""Where compiled kernels are kept, and how long a job would wait for them."""

import hashlib
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gknn.core import formulas
from gknn.core.points import Points

IMPORT_SECONDS = 0.25  # to import Numba and set it up
LOAD_SECONDS = 0.03  # to read a screen's kernels from the cache
# Compiling takes several times this, but only once on a machine, and every later job gains.
COMPILE_SECONDS = 1.0
SMALL_SECONDS = 0.15  # a job that would gain less never waits for the compiler

_started: set[str] = set()
_spent = 0.0


@cache
def directory() -> Path:
    """Return the folder for kernels compiled from this source, by this Numba and Python.

    Numba would notice a change to a kernel's own file, but not to one that it calls into.
    """
    numba = find_spec("numba")
    installed = os.stat(numba.origin).st_mtime if numba and numba.origin else None
    digest = hashlib.sha256(f"{sys.version}{platform.machine()}{installed}{__file__}".encode())
    for source in [*sorted(Path(__file__).parent.glob("*.py")), Path(formulas.__file__)]:
        digest.update(source.read_bytes())
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(base or os.path.expanduser("~/.cache"), "gknn", digest.hexdigest()[:16])


def seconds(screen: str, points: Points) -> float:
    """Return what it costs to start `screen` for such points.

    Time already spent without compiled kernels counts against it, so that a run of jobs gets them
    in the end.
    """
    variant = _variant(screen, points)
    if variant in _started:
        return 0.0
    if not os.path.exists(directory() / variant):
        return max(SMALL_SECONDS, COMPILE_SECONDS - _spent)
    return max(0.0, (LOAD_SECONDS if _started else IMPORT_SECONDS) - _spent)


def least_seconds() -> float:
    """Return the least that `seconds` could be, without a look at the disk."""
    return 0.0 if _started else min(SMALL_SECONDS, max(0.0, IMPORT_SECONDS - _spent))


def note_spent(seconds: float) -> None:
    """Record time spent searching without compiled kernels."""
    global _spent
    _spent += seconds


def note_started(screen: str, points: Points) -> None:
    """Record that `screen` has run on such points, so that its kernels are in the cache."""
    if (variant := _variant(screen, points)) not in _started:
        _started.add(variant)
        with suppress(OSError):
            (directory() / variant).touch()


def _variant(screen: str, points: Points) -> str:
    metric, dtype = points.metric, points.values.dtype
    width = points.n_features if screen == "Tree" else 0  # the tree's loops are unrolled
    return f"{screen}-{metric.name}-{dtype.char}-{width}"
