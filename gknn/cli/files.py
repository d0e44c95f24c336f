"""From the options to the files: reads the inputs, and checks the outputs before any work."""

import os
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from gknn.cli.console import Fields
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


def describe(data: Dataset) -> tuple[dict[str, Any], Fields]:
    """Say what was read, for JSON and for people."""
    splits = [data.train] if data.test is None else [data.train, data.test]
    y = np.concatenate([split.y for split in splits])
    names = [feature.name for feature in data.columns.features]
    rows = counted(len(y), "row")
    if data.test is not None:
        rows += f": {len(data.train.y):,} to train on and {len(data.test.y):,} to test"
    if data.classes is None:
        values = f"numbers from {y.min():g} to {y.max():g}"
    else:
        sizes = [f"{name} ({n:,})" for name, n in zip(data.classes, np.bincount(y), strict=True)]
        values = f"{counted(len(sizes), 'class')}: {listing(sizes)}"
    unnamed = not data.columns.named
    features = (
        f"columns {_ranges([f.position + 1 for f in data.columns.features])}"
        if unnamed
        else listing(names)
    )
    summary = {
        "n_rows": len(y),
        "n_train": len(data.train.y),
        "n_features": len(names),
        "n_encoded": data.train.X.shape[1],
        "features": names,
        "label": data.columns.label,
        "classes": data.classes,
        "notes": data.notes,
    }
    return summary, [
        ("Data", f"{data.source}, {rows}"),
        ("Label", f"{data.columns.label}, {values}"),
        ("Features", f"{len(names):,}: {features}"),
        *(("Note", note) for note in data.notes),
    ]


def _ranges(numbers: list[int]) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return listing([f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs])
