"""The `gknn` command. Each subcommand is a module with `run(args)`, imported when asked for."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from gknn.cli.console import aside
from gknn.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A mistake is one line on standard error."""
    parser = build_parser()
    if argv is None:  # so the process is ours
        sys.meta_path[:] = [_NoPandas if each is PathFinder else each for each in sys.meta_path]
        gc.set_threshold(100_000)  # imports make many objects and little garbage
        atexit.register(gc.freeze)
    try:
        with _as_a_command():
            args = parser.parse_args(argv)
            if args.command is None:
                parser.print_help()
                return 0
            return import_module(f"gknn.cli.{args.command}").run(args) or 0
    except BrokenPipeError:
        _discard_output()
        return 141  # as if killed by SIGPIPE
    except KeyboardInterrupt:
        aside("gknn: interrupted")
        return 130
    except OSError as error:
        where = "" if error.filename is None else f"{error.filename}: "
        aside(f"gknn: error: {where}{error.strerror or error}")
        if error.filename is None:
            _discard_output()
    except MemoryError:
        aside("gknn: error: Out of memory. Use fewer rows or columns.")
    except (ValueError, ImportError, RuntimeError) as error:
        if os.environ.get("GKNN_TRACEBACK"):
            raise
        aside(f"gknn: error: {' '.join(str(error).split())}")
    return 1


class _NoPandas(PathFinder):
    """No command needs pandas, but Arrow and scikit-learn import it if they can, which is slow."""

    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if fullname == "pandas" else super().find_spec(fullname, path, target)


@contextmanager
def _as_a_command() -> Iterator[None]:
    """Make warnings one line, output safe in any locale, and `kill` as tidy as Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)) if in_main_thread else None
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: aside(f"gknn: warning: {message}")
            yield
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
        sys.stdout.flush()


def _discard_output() -> None:
    """Keep Python from trying standard output again, and complaining, as it exits."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
