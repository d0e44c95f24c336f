"""Where compiled kernels are kept, and how long a job would wait for them."""

import hashlib
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

IMPORT_SECONDS = 0.25  # to import Numba and set it up
LOAD_SECONDS = 0.03  # to read a screen's kernels from the cache
# Compiling takes several times this, but only once on a machine, and every later job gains.
COMPILE_SECONDS = 1.0
SMALL_SECONDS = 0.15  # a job that would gain less does not wait for the compiler,
PATIENCE_SECONDS = 3.0  # until such jobs have lost this much between them
LEDGER = "lost"  # a file: the seconds that larger jobs have lost since the last compiling
ALSO_COMPILED = ("../matmul.py", "../space.py", "../../core/formulas.py")

_started: set[str] = set()
_lost = 0.0


@cache
def directory() -> Path:
    """Return the folder for kernels compiled from this source, by this Numba and Python.

    Numba would notice a change to a kernel's own file, but not to one that it calls into.
    """
    numba = find_spec("numba")
    installed = os.stat(numba.origin).st_mtime if numba and numba.origin else None
    digest = hashlib.sha256(f"{sys.version}{platform.machine()}{installed}{__file__}".encode())
    here = Path(__file__).parent
    for source in [*sorted(here.glob("*.py")), *(here / name for name in ALSO_COMPILED)]:
        digest.update(source.read_bytes())
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(base or os.path.expanduser("~/.cache"), "gknn", digest.hexdigest()[:16])


def seconds(variant: str) -> float:
    """Return what it costs to start the kernels that a screen calls its `variant`.

    Time already lost for want of kernels counts against it, so that a run of jobs gets them in
    the end.
    """
    if variant in _started:
        return 0.0
    if not os.path.exists(directory() / variant):
        return _to_compile(max(_lost, _lost_in_all()))
    return max(0.0, (LOAD_SECONDS if _started else IMPORT_SECONDS) - _lost)


def least_seconds() -> float:
    """Return the least that `seconds` could be, without a look at the disk."""
    return 0.0 if _started else min(_to_compile(_lost), max(0.0, IMPORT_SECONDS - _lost))


def note_lost(seconds: float) -> None:
    """Record time spent on a screen that was chosen only because a faster one had not started."""
    global _lost
    _lost += seconds
    if seconds > SMALL_SECONDS:  # a command that is run again and again should get kernels too
        with suppress(OSError):
            directory().mkdir(parents=True, exist_ok=True)
            (directory() / LEDGER).write_text(str(_lost_in_all() + seconds))


def note_started(variant: str) -> None:
    """Record that these kernels have run, and so are in the cache."""
    global _lost
    if variant not in _started:
        _started.add(variant)
        _lost = 0.0
        with suppress(OSError):
            (directory() / variant).touch(exist_ok=False)
            (directory() / LEDGER).unlink()


def _lost_in_all() -> float:
    with suppress(OSError, ValueError):
        return float((directory() / LEDGER).read_text())
    return 0.0


def _to_compile(lost: float) -> float:
    return max(COMPILE_SECONDS - lost, SMALL_SECONDS if _lost < PATIENCE_SECONDS else 0.0)
