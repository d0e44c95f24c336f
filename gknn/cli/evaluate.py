"""`gknn evaluate`: score a model on rows that it has not seen."""

from argparse import Namespace
from collections import Counter

import numpy as np

from gknn import backends
from gknn.cli import files, training
from gknn.cli.console import Report, table, working
from gknn.tables.dataset import Dataset, prepare
from gknn.tables.table import counted, shortened

_WIDEST_TABLE = 30  # classes; with more, the commonest mistakes are listed instead


def run(args: Namespace) -> None:
    if args.test_labels and not args.test:
        raise ValueError("--test-labels needs --test, the file that they are the labels of.")
    labelled, choices = files.read_data(args)
    if args.test:
        test_files = (args.test, args.test_labels, files.reading(args))
        data = prepare(labelled, choices, test_files=test_files)
    else:
        data = prepare(labelled, choices, hold_out=(args.test_size, args.seed))
    del labelled
    evaluate(args, data).show(args.json)


def evaluate(args: Namespace, data: Dataset) -> Report:
    """Fit on the training rows, and report how the model does on the test rows."""
    assert data.test is not None
    X, y, k = data.test.X, data.test.y, training.choose_k(args, data)
    model, rule = training.fit(args, data, k)
    with working("Testing", len(y)) as work:
        count = model.targets.predict if data.classes is None else model.targets.elect
        answers = model.poll(X, rule, count)
    report = files.describe(data)
    report.facts["n_test"] = len(y)
    training.describe(report, args, data, k)
    work.describe(report, backends.backend_of(answers if data.classes is None else answers[1]).name)
    if data.classes is None:
        r2, error = training.regression_scores(y, backends.to_host(answers)).values()
        undefined = "undefined: the test rows all have one value"
        report.add("R²", undefined if r2 is None else f"{r2:.4f}", r2=r2)
        report.add("Error", f"{error:.6g} (mean absolute error)", mae=error)
        return report
    codes, tied = answers
    predicted, ties = model.targets.decode([backends.to_host(codes[0])]), int(tied.sum())
    winner = "the first tied class" if rule.tie_break == "label" else "the nearest tied class"
    outcome = f", won by {winner}" if ties else ""
    report.add("Ties", counted(ties, "tied vote") + outcome, ties=ties)
    _score_classes(report, y, predicted, data.classes)
    return report


def _score_classes(report: Report, y: np.ndarray, predicted: np.ndarray, names: list[str]) -> None:
    """Add the accuracy, and which classes were taken for which."""
    right = int((predicted == y).sum())
    text = f"{100 * right / len(y):.2f} % ({right:,} of {len(y):,})"
    report.add("Accuracy", text, accuracy=right / len(y))
    counts = Counter(zip(y.tolist(), predicted.tolist(), strict=True))
    names, every = [shortened(name, 24) for name in names], range(len(names))
    if len(names) <= _WIDEST_TABLE:
        confusion = [[counts[actual, guess] for guess in every] for actual in every]
        rows = [[name, *row] for name, row in zip(names, confusion, strict=True)]
        report.facts["confusion"] = confusion
        report.details = ["", *table([["actual \\ predicted", *names], *rows])]
    elif mistakes := [[names[a], names[p], n] for (a, p), n in counts.most_common() if a != p]:
        lines = table([["actual", "predicted", "rows"], *mistakes[:10]], left=2)
        report.details = ["", "The commonest mistakes:", *lines]
