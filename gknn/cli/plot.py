"""`gknn plot`: pairs of features, one query and its neighbours, or decision regions."""

from argparse import Namespace
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

import gknn
from gknn.cli import files, training
from gknn.cli.pictures import check_picture, save_picture
from gknn.tables.columns import Columns, tally_notes
from gknn.tables.dataset import Dataset, prepare
from gknn.tables.readers import blanked
from gknn.tables.table import Table, counted, listing


def run(args: Namespace) -> None:
    check_picture(args.output, args.data, args.labels)
    labelled, choices = files.read_data(args)
    data = prepare(labelled, replace(choices, only=args.features))
    if data.classes is None and (args.query or args.regions):
        raise ValueError(
            "--query and --regions draw votes for classes, but the label is a number to predict."
        )
    report = files.describe(data)
    X, names = data.train.X, data.columns.encoded_names
    y, classes = _ranges(data.train.y) if data.classes is None else (data.train.y, data.classes)
    words: dict[str, Any] = {"names": names, "class_names": classes}
    if args.query or args.regions:
        if args.regions and X.shape[1] != 2:
            raise ValueError(
                f"--regions draws two numeric features, but there are {X.shape[1]:,}: "
                f"{listing(names)}. Pick two with --features."
            )
        k = training.choose_k(args, data)
        model = training.contents(args, data, k).build(args.backend)
        training.describe(report, args, data, k)
    if args.regions:
        ax = gknn.plot.regions(model, X, y, **words)
    elif args.query:
        tally: Counter = Counter()
        query = _query(args.query, data.columns, args.decimal, tally)
        ax = gknn.plot.neighbors(model, X, y, query, features=_numeric(data), **words)
        report.add("Note", *tally_notes(tally))
        report.add("Query", ax.get_title())
    else:
        most = max(6, len(args.features))
        ax = gknn.plot.pairs(X, y, features=_numeric(data), most=most, **words)[0, 0]
    report.add("Picture", *gknn.plot.notes(ax))
    save_picture(ax, args.output)
    report.add("Saved", args.output)
    report.show()


def _numeric(data: Dataset) -> list[int] | None:
    """Return the columns that are not one-hot, which scatter badly, if there are enough."""
    plain = np.flatnonzero(~data.columns.one_hot).tolist()
    return plain if len(plain) >= 2 else None


def _ranges(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Sort numbers into fifths, to colour them by."""
    edges = np.unique(np.quantile(values, np.linspace(0, 1, 6)))
    names = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)] or [f"{edges[0]:.4g}"]
    codes = np.searchsorted(edges[1:-1], values)
    return codes, [names[code] for code in np.unique(codes)]


def _query(values: list[str], columns: Columns, decimal: str | None, tally: Counter) -> np.ndarray:
    values = values[0].split(",") if len(values) == 1 else [v.rstrip(",") for v in values]
    names = tuple(feature.name for feature in columns.features)
    if len(values) != len(names):
        raise ValueError(
            f"--query has {counted(len(values), 'value')}, but needs one for each of "
            f"{counted(len(names), 'feature')}: {listing(names)}."
        )
    cells = pa.table([[value] for value in values], names)
    row = blanked(Table("--query", cells, np.array([1]), names, decimal), columns.missing)
    return columns.encode(row, range(len(names)), tally)
