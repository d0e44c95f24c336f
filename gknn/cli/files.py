"""From the options to the files: reads the inputs, and checks the outputs before any work."""

import os
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

import numpy as np

from gknn.cli.console import Report
from gknn.tables.dataset import Dataset
from gknn.tables.labels import Labelled, read_labelled
from gknn.tables.readers import split_name
from gknn.tables.table import Choices, Reading, counted, listing


def reading(args: Namespace) -> Reading:
    names = ("separator", "decimal", "encoding", "header", "skip", "keep_totals")
    return Reading(**{name: getattr(args, name) for name in names})


def read_data(args: Namespace) -> tuple[Labelled, Choices]:
    names = [field.name for field in fields(Choices) if field.name != "only"]
    choices = Choices(**{name: getattr(args, name) for name in names})
    return read_labelled(args.data, args.labels, reading(args), choices), choices


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse an output that is one of the inputs, or that has no folder to go in."""
    if output is None:
        return
    path = Path(output)
    if path.is_dir():
        raise ValueError(f"Cannot write {output}, which is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {output}: there is no folder {path.parent}.")
    for name in filter(None, inputs) if path.is_file() else ():
        source = os.stat(0 if name == "-" else split_name(name)[0])
        if os.path.samestat(source, path.stat()):
            raise ValueError(f"{output} is an input of this command. Write to another file.")


def describe(data: Dataset) -> Report:
    """Start a report with what was read."""
    y, columns = data.train.y, data.columns
    shares = ""
    if data.test is not None:
        shares = f": {len(y):,} to train on and {len(data.test.y):,} to test"
        y = np.concatenate([y, data.test.y])
    if data.classes is None:
        values = f"numbers from {y.min():g} to {y.max():g}"
    else:
        sizes = [f"{name} ({n:,})" for name, n in zip(data.classes, np.bincount(y), strict=True)]
        values = f"{counted(len(sizes), 'class')}: {listing(sizes)}"
    names = [feature.name for feature in columns.features]
    numbers = [feature.position + 1 for feature in columns.features]
    features = listing(names) if columns.named else f"columns {_ranges(numbers)}"
    report, (n_train, n_encoded) = Report(), data.train.X.shape
    report.add("Data", f"{data.source}, {counted(len(y), 'row')}{shares}")
    report.facts |= {"n_rows": len(y), "n_train": n_train, "n_encoded": n_encoded}
    report.add("Label", f"{columns.label}, {values}", label=columns.label, classes=data.classes)
    report.add("Features", f"{len(names):,}: {features}", n_features=len(names), features=names)
    report.add("Note", *data.notes, notes=data.notes)
    return report


def _ranges(numbers: list[int]) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return listing([f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs])
