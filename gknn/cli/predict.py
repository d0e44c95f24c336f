"""`gknn predict`: label new rows, a batch at a time."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gknn.cli import files
from gknn.cli.console import aside, fields, printable, show, working
from gknn.io.columns import Columns, Feature, tally_notes
from gknn.io.dataset import reading_for
from gknn.io.header import distinct_names
from gknn.io.models import Contents
from gknn.io.readers import read_batches
from gknn.io.table import Table, counted
from gknn.io.writers import write_csv, write_file
from gknn.threads import slices

_MOST_CELLS = 1 << 22  # of features and results, for one batch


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
            write_file(job.results(), output)
        else:
            write_csv(job.results(), _Terminal() if on_terminal else sys.stdout.buffer)
    notes = job.notes + tally_notes(job.tally)
    if output is None:
        for note in notes:
            aside(f"gknn: note: {note}")
        return
    backend = job.model.plan(1, 1).backend
    summary = {"n_rows": job.n_rows, "output": output, "notes": notes, "backend": backend}
    report = [
        ("Queries", f"{args.queries}, {counted(job.n_rows, 'row')}"),
        *(("Note", note) for note in notes),
        ("Search", f"{backend} backend, {work.screen} screen, {work.seconds:.2f} s"),
        ("Saved", output),
    ]
    show(args, summary | {"screen": work.screen, "seconds": work.seconds}, fields(report))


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
        arrays = saved.arrays
        _check_model(saved, args)
        names = arrays.pop("feature_names", None)  # we match the columns ourselves
        self.classes = None
        # Unless a parameter names a class, the vote is on positions, and makes no strings.
        self.by_position = "classes_0" in arrays and not (
            saved.parameters.get("class_weight")
            or saved.parameters.get("outlier_label") is not None
        )
        if "classes_0" in arrays:
            self.classes = pa.array(list(map(str, arrays["classes_0"].tolist())))
        if self.by_position:
            arrays["classes_0"] = np.arange(len(arrays["classes_0"]))
        self.model = saved.build(args.backend)
        self.columns = saved.columns or _plain_columns(names, self.model.n_features_in_)
        self.file_rows = arrays.get("file_rows")

    def results(self) -> Iterator[pa.Table]:
        args, found = self.args, None
        for batch in read_batches(args.queries, reading_for(self.columns, files.reading(args))):
            if found is None:
                found = self.columns.match(batch)
                self.notes += batch.notes
                if self.columns.named and batch.header is None:
                    self.notes.append("The queries have no header: columns are matched in order.")
            positions, _, row_id = found
            shares = len(self.classes or ()) * args.proba
            cells = self.model.n_features_in_ + shares + 2 * _k(self.model)
            parts = slices(len(batch), _MOST_CELLS / cells)
            for part in parts:
                table = batch if len(parts) == 1 else batch.take(np.arange(part.start, part.stop))
                self.n_rows += len(table)
                yield self._answer(table, self.columns.encode(table, positions, self.tally), row_id)

    def _answer(self, table: Table, X: np.ndarray, row_id: int | None) -> pa.Table:
        args, model = self.args, self.model
        vote = model.vote(X) if hasattr(model, "vote") and (args.proba or args.neighbors) else None
        if vote is None:
            predictions = model.predict(X)
        else:
            predictions = vote.values if self.classes is None else vote.labels
        if self.classes is None:
            column = pa.array(predictions.ravel())
        elif self.by_position:
            column = pa.DictionaryArray.from_arrays(predictions.astype(np.int32), self.classes)
        else:
            column = pa.array(predictions.astype(str))
        results = [("prediction", column)]
        if row_id is not None:
            results.insert(
                0, ((table.header and table.header[row_id]) or "id", table.column(row_id))
            )
        if args.proba and self.classes is not None:
            shares = model.predict_proba(X) if vote is None else vote.shares
            results += [(f"proba_{c}", s) for c, s in zip(self.classes, shares.T, strict=True)]
        if vote is not None and args.neighbors:
            rows = vote.rows + 1 if self.file_rows is None else self.file_rows[vote.rows]
            for j in range(rows.shape[1]):
                results.append((f"neighbor_{j + 1}", rows[:, j]))
                results.append((f"distance_{j + 1}", vote.distances[:, j]))
        names, columns = zip(*results, strict=True)
        return pa.table(list(columns), names=list(distinct_names(names)))


def _k(model: Any) -> int:
    return getattr(model, "n_neighbors_", None) or getattr(model, "n_neighbors", 1)


def _check_model(saved: Contents, args: Namespace) -> None:
    arrays = saved.arrays
    if "targets" not in arrays and "classes_0" not in arrays:
        raise ValueError(f"{args.model} holds a {saved.kind}, which has no labels to predict.")
    if "classes_1" in arrays or np.shape(arrays.get("targets"))[1:] not in [(), (1,)]:
        raise ValueError(f"{args.model} predicts several columns. Use gknn.load in Python for it.")
    if args.proba and "targets" in arrays:
        raise ValueError(f"--proba needs classes, but {args.model} predicts a number.")
    if args.neighbors and saved.kind.startswith("Radius"):
        raise ValueError(f"--neighbors needs a fixed k, but {args.model} has a radius.")


def _plain_columns(names: np.ndarray | None, width: int) -> Columns:
    """Return the columns of a model that was fitted in Python: numbers, none missing."""
    titles = [f"column {j + 1}" for j in range(width)] if names is None else names.tolist()
    return Columns([Feature(title, j) for j, title in enumerate(titles)], width, names is not None)
