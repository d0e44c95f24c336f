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

from gknn.backends import backend_of, to_host
from gknn.cli import files
from gknn.cli.console import Report, aside, printable, working
from gknn.core.topk import Neighbors
from gknn.model.classification import Classification
from gknn.model.files import ModelFile
from gknn.tables.columns import Columns, Feature, tally_notes
from gknn.tables.header import distinct_names
from gknn.tables.queries import read_queries
from gknn.tables.table import counted
from gknn.tables.writers import write_csv, write_file
from gknn.threads import slices

_MOST_VALUES = 1 << 22  # of features and results, for one batch
Column = tuple[str, Any]


def run(args: Namespace) -> None:
    output = None if args.output == "-" else args.output
    if args.json and output is None:
        raise ValueError("--json takes standard output, so name the predictions' file with -o.")
    files.check_output(output, args.model, args.queries)
    job = _Job(args)
    on_terminal = output is None and sys.stdout.isatty()
    with working("Predicting", None, quiet=on_terminal) as work:
        if output is not None:
            n_guarded = write_file(job.results(), output, plain=args.plain)
        else:
            write = _to_terminal if on_terminal else sys.stdout.buffer.write
            n_guarded = write_csv(job.results(), write, plain=args.plain)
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
    report = Report()
    report.add("Queries", f"{args.queries}, {counted(job.n_rows, 'row')}", n_rows=job.n_rows)
    report.add("Note", *notes, notes=notes)
    work.describe(report, job.backend)
    report.add("Saved", output, output=output)
    report.show(args.json)


def _to_terminal(csv: Any, /) -> int:
    """Show some bytes of CSV, without any control character that is in a label or an id."""
    return sys.stdout.write("\n".join(map(printable, bytes(csv).decode().split("\n"))))


class _Job:
    """A model, and what it has met so far in the queries."""

    def __init__(self, args: Namespace) -> None:
        self.args, self.n_rows = args, 0
        self.notes: list[str] = []
        self.tally: Counter = Counter()
        saved = ModelFile.read(args.model)
        _check_model(saved, args)
        saved.arrays.pop("unscaled_rows", None)  # only adding rows needs them
        self.model, self.rule = saved.predictor(args.backend)
        self.backend = self.model.training.backend.name  # or the one that last answered
        targets, width = self.model.targets, self.model.training.shape[1]
        with suppress(OSError):  # at a guess, eight bytes for each value
            self.model.training.built.index.expect(os.path.getsize(args.queries) // (8 * width))
        self.k = 1 if self.rule.by_radius else self.rule.n_neighbors
        self.classes: list[str] = []  # none for regression
        if isinstance(targets, Classification):
            self.classes = list(map(str, targets.outputs[0].classes))
            outliers = [str(label) for label in targets.outlier_labels or ()]
            self.labels = pa.array(self.classes + outliers, pa.string())
        names, self.file_rows = saved.arrays.get("feature_names"), saved.arrays.get("file_rows")
        self.columns = saved.columns or _plain_columns(names, width)

    def results(self) -> Iterator[pa.Table]:
        for ids, X in _one_ahead(self._queries()):
            self.n_rows += len(X)
            names, columns = zip(*ids, *self._columns(X), strict=True)
            yield pa.table(list(columns), names=list(distinct_names(names)))

    def _queries(self) -> Iterator[tuple[list[Column], np.ndarray]]:
        """Yield, batch by batch, the id column if there is one, and the encoded features."""
        args, found = self.args, None
        row_size = self.model.training.shape[1] + args.proba * len(self.classes) + 2 * self.k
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
            cuts = slices(len(batch), _MOST_VALUES / row_size)
            pieces = (batch.take(np.arange(cut.start, cut.stop)) for cut in cuts)
            for table in pieces if len(cuts) > 1 else [batch]:
                ids = []
                if row_id is not None:
                    name = table.header[row_id] if table.header else ""
                    ids.append((name or "id", table.column(row_id)))
                yield ids, self.columns.encode(table, positions, self.tally)

    def _columns(self, X: np.ndarray) -> Iterator[Column]:
        predicted, probabilities, found = self._answer(X)
        if self.classes:
            predicted = pa.DictionaryArray.from_arrays(predicted.astype(np.int32), self.labels)
        yield "prediction", predicted
        if self.args.proba:
            for label, column in zip(self.classes, probabilities.T, strict=True):
                yield f"proba_{label}", column
        if self.args.neighbors:
            distances, indices = map(to_host, found)
            row_numbers = indices + 1 if self.file_rows is None else self.file_rows[indices]
            for j in range(self.k):
                yield f"neighbor_{j + 1}", row_numbers[:, j]
                yield f"distance_{j + 1}", distances[:, j]

    def _answer(self, X: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        """Return the values or the labels' codes; any probabilities; and the k voters, if any."""
        model, rule = self.model, self.rule
        if not len(X):
            return np.zeros(0), np.zeros((0, len(self.classes))), Neighbors.empty(0, self.k, np)
        found = X if rule.by_radius else model.voters(X, rule)
        if self.classes:
            predicted = model.poll(found, rule, model.targets.elect)[0][0]
        else:
            predicted = model.predict(found, rule)
        self.backend, predicted = backend_of(predicted).name, to_host(predicted).ravel()
        if not self.args.proba:
            return predicted, None, found
        return predicted, to_host(model.poll(found, rule, model.targets.predict_proba)[0]), found


def _one_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Yield `items`, while another thread makes the next."""
    item = next(items, None)  # here, since waiting for a pipe must not hold up Ctrl-C
    with ThreadPoolExecutor(1) as pool:
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()


def _check_model(saved: ModelFile, args: Namespace) -> None:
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
