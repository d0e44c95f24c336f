"""`gknn predict`: label new rows, a batch at a time."""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from gknn import backends
from gknn.cli import files
from gknn.cli.answers import Answer, asker
from gknn.cli.console import aside, fields, printable, show, working
from gknn.tables.columns import Columns, Feature, tally_notes
from gknn.tables.header import distinct_names
from gknn.tables.models import Contents
from gknn.tables.queries import read_queries
from gknn.tables.table import counted
from gknn.tables.writers import Sink, write_csv, write_file
from gknn.threads import slices

_MOST_CELLS = 1 << 22  # of features and results, for one batch
Column = tuple[str, Any]


def run(args: Namespace) -> None:
    output = None if args.output == "-" else args.output
    if args.json and output is None:
        raise ValueError(
            "--json takes standard output, so name a file for the predictions with -o."
        )
    files.check_output(output, args.model, args.queries)
    job = _Job(args)
    on_terminal = output is None and sys.stdout.isatty()
    with working("Predicting", None, quiet=on_terminal) as work:
        if output is not None:
            n_guarded = write_file(job.results(), output, plain=args.plain)
        else:
            stream: Sink = _Terminal() if on_terminal else sys.stdout.buffer
            n_guarded = write_csv(job.results(), stream, plain=args.plain)
    notes = job.notes + tally_notes(job.tally)
    if n_guarded:
        notes.append(
            f"Put an apostrophe before {counted(n_guarded, 'cell')} that a spreadsheet would run "
            "as a formula. --plain writes them as they are."
        )
    if output is None:
        for note in notes:
            aside(f"gknn: note: {note}")
        return
    search, search_line = work.describe(backends.select(args.backend).name)
    summary = {"n_rows": job.n_rows, "output": output, "notes": notes, **search}
    report = [
        ("Queries", f"{args.queries}, {counted(job.n_rows, 'row')}"),
        *(("Note", note) for note in notes),
        search_line,
        ("Saved", output),
    ]
    show(args, summary, fields(report))


class _Terminal:
    """Takes CSV, and shows it without any control character that is in a label or an id."""

    def write(self, data: Any, /) -> int:
        return sys.stdout.write("\n".join(map(printable, bytes(data).decode().split("\n"))))


class _Job:
    """A model, and what it has met so far in the queries."""

    def __init__(self, args: Namespace) -> None:
        self.args, self.n_rows = args, 0
        self.notes: list[str] = []
        self.tally: Counter = Counter()
        saved = Contents.read(args.model)
        _check_model(saved, args)
        self.model = asker(saved, args.backend)
        width = self.model.index.n_features
        with suppress(OSError):  # at a guess, eight bytes for each value
            self.model.index.expect(os.path.getsize(args.queries) // (8 * width))
        self.labels = pa.array(self.model.labels, pa.string())
        names, self.file_rows = saved.arrays.get("feature_names"), saved.arrays.get("file_rows")
        self.columns = saved.columns or _plain_columns(names, width)

    def results(self) -> Iterator[pa.Table]:
        for ids, X in _one_ahead(self._queries()):
            self.n_rows += len(X)
            answer = self.model.ask(X) if len(X) else self.model.no_answer()
            names, columns = zip(*ids, *self._columns(answer), strict=True)
            yield pa.table(list(columns), names=list(distinct_names(names)))

    def _queries(self) -> Iterator[tuple[list[Column], np.ndarray]]:
        """Yield, batch by batch, the id column if there is one, and the encoded features."""
        args, model, found = self.args, self.model, None
        cells = model.index.n_features + args.proba * len(model.labels) + 2 * model.k
        for batch in read_queries(args.queries, self.columns, files.reading(args)):
            self.notes += [note for note in batch.notes if note not in self.notes]
            if not batch.width:  # not even a header
                yield [], np.zeros((0, 0))
                return
            if found is None:
                found = self.columns.match(batch, args.id)
                if self.columns.named and batch.header is None:
                    self.notes.append("The queries have no header: columns are matched in order.")
            positions, _, row_id = found
            parts = slices(len(batch), _MOST_CELLS / cells)
            pieces = (batch.take(np.arange(part.start, part.stop)) for part in parts)
            for table in pieces if len(parts) > 1 else [batch]:
                ids = []
                if row_id is not None:
                    name = table.header[row_id] if table.header else ""
                    ids.append((name or "id", table.column(row_id)))
                yield ids, self.columns.encode(table, positions, self.tally)

    def _columns(self, answer: Answer) -> Iterator[Column]:
        if self.model.labels:
            positions = answer.values.astype(np.int32)
            yield "prediction", pa.DictionaryArray.from_arrays(positions, self.labels)
        else:
            yield "prediction", answer.values
        if self.args.proba:
            for label, shares in zip(self.model.labels, answer.shares().T, strict=False):
                yield f"proba_{label}", shares
        if self.args.neighbors:
            rows = answer.rows + 1 if self.file_rows is None else self.file_rows[answer.rows]
            for j in range(self.model.k):
                yield f"neighbor_{j + 1}", rows[:, j]
                yield f"distance_{j + 1}", answer.distances[:, j]


def _one_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Yield `items`, while another thread makes the next."""
    item = next(items, None)  # here, since waiting for a pipe must not hold up Ctrl-C
    with ThreadPoolExecutor(1) as pool:
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()


def _check_model(saved: Contents, args: Namespace) -> None:
    arrays = saved.arrays
    if "targets" not in arrays and "classes_0" not in arrays:
        raise ValueError(f"{args.model} holds a {saved.kind}, which has no labels to predict.")
    if "classes_1" in arrays or np.shape(arrays.get("targets", ()))[1:] not in [(), (1,)]:
        raise ValueError(f"{args.model} predicts several columns. Use gknn.load in Python for it.")
    if args.proba and "targets" in arrays:
        raise ValueError(f"--proba needs classes, but {args.model} predicts a number.")
    if args.neighbors and saved.kind.startswith("Radius"):
        raise ValueError(f"--neighbors needs a fixed k, but {args.model} has a radius.")


def _plain_columns(names: np.ndarray | None, width: int) -> Columns:
    """Return the columns of a model that was fitted in Python: numbers, none missing."""
    titles = [f"column {j + 1}" for j in range(width)] if names is None else names.tolist()
    return Columns([Feature(title, j) for j, title in enumerate(titles)], width, names is not None)
