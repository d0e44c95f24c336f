"""Reports go to standard output, and progress and errors to standard error."""

import json
import sys
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from gknn.progress import watching


def printable(text: str) -> str:
    """Spell out the control characters in a user's text, which a terminal would obey."""
    return text if text.isprintable() else "".join(_spelled(letter) for letter in text)


def aside(line: str) -> None:
    print(printable(line), file=sys.stderr)


def show(lines: Iterable[str]) -> None:
    print("\n".join(printable(line).rstrip() for line in lines))


class Report:
    """What a command found: labelled lines and any details for people, and `facts` for --json."""

    def __init__(self) -> None:
        self.labelled: list[tuple[str, str]] = []
        self.details: list[str] = []
        self.facts: dict[str, Any] = {}

    def add(self, label: str, /, *texts: str, **facts: Any) -> None:
        """Add a line for each of `texts`, and the facts that they tell."""
        self.labelled += [(label, text) for text in texts]
        self.facts |= facts

    def show(self, as_json: bool = False) -> None:
        if as_json:
            print(json.dumps(self.facts, allow_nan=False))
        else:
            width = max([8, *(len(label) for label, _ in self.labelled)])
            show([f"{label:<{width}}  {text}" for label, text in self.labelled] + self.details)


def table(rows: Sequence[Sequence[object]], left: int = 1) -> list[str]:
    """Return the lines of a table whose first `left` columns are flush left, the others right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - _width(cell))
        return cell + gap if column < left else gap + cell

    return ["  ".join(padded(cell, j) for j, cell in enumerate(row)) for row in cells]


class Work:
    """Which screens answered the searches of a block of code, and how long it took."""

    def __init__(self) -> None:
        self.answered: Counter[str] = Counter()
        self.seconds = 0.0

    def describe(self, report: Report, backend: str) -> None:
        """Say how the search went."""
        screen = max(self.answered, key=self.answered.__getitem__, default=None)
        text = f"{backend} backend, {screen or 'no'} screen, {self.seconds:.2f} s"
        report.add("Search", text, backend=backend, screen=screen, seconds=self.seconds)


@contextmanager
def working(title: str, n_queries: int | None, *, quiet: bool = False) -> Iterator[Work]:
    """Follow the searches in the block, with a progress bar if it is slow and on a terminal."""
    work, start, bar = Work(), time.perf_counter(), None

    def note(screen: str, count: Any) -> None:
        work.answered[screen] += count
        if bar is not None:
            bar.update(int(work.answered.total()) - bar.n)

    with ExitStack() as stack:
        if sys.stderr.isatty() and not quiet:
            from tqdm import tqdm

            looks = {"unit": " rows", "unit_scale": True, "delay": 0.5, "leave": False}
            bar = stack.enter_context(tqdm(desc=title, total=n_queries, **looks))
        stack.enter_context(watching(note))
        yield work
    work.seconds = time.perf_counter() - start


def _spelled(letter: str) -> str:
    reorders = "\u202a" <= letter <= "\u202e" or "\u2066" <= letter <= "\u2069"
    obeyed = reorders or unicodedata.category(letter) in ("Cc", "Zl", "Zp")
    return letter.encode("unicode_escape").decode() if obeyed else letter


def _width(text: str) -> int:
    """Return how many columns of a terminal `text` takes."""
    letters = [letter for letter in text if not unicodedata.combining(letter)]
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in letters)
