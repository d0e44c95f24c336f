"""`gknn evaluate`: score a model on rows that it has not seen."""

from argparse import Namespace
from collections import Counter
from typing import Any

from gknn import backends
from gknn.cli import files, training
from gknn.cli.console import Fields, fields, show, table, working
from gknn.model.model import Model
from gknn.model.settings import Rule
from gknn.tables.dataset import Dataset, Samples, prepare
from gknn.tables.table import counted, shortened

_WIDEST_TABLE = 30  # classes; with more, the commonest mistakes are listed instead
Scored = tuple[dict[str, Any], Fields, list[str]]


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
    show(args, *evaluate(args, data))


def evaluate(args: Namespace, data: Dataset) -> tuple[dict[str, Any], list[str]]:
    """Return the summary and the report."""
    assert data.test is not None
    k = training.choose_k(args, data)
    model, rule = training.fit(args, data, k)
    score = _score_numbers if data.classes is None else _score_classes
    with working("Testing", len(data.test.y)) as work:
        scores, outcome, details = score(model, rule, data.test, data.classes)
    read, what_was_read = files.describe(data)
    settings, model_line = training.describe(args, data, k)
    search, search_line = work.describe(backends.select(args.backend).name)
    summary = {**scores, "n_test": len(data.test.y), **read, **settings, **search}
    return summary, fields([*what_was_read, model_line, search_line, *outcome]) + details


def _score_numbers(model: Model, rule: Rule, test: Samples, _: Any) -> Scored:
    r2, error = training.regression_scores(test.y, backends.to_host(model.predict(test.X, rule)))
    outcome = [
        ("R²", "undefined: the test rows all have one value" if r2 is None else f"{r2:.4f}"),
        ("Error", f"{error:.6g} (mean absolute error)"),
    ]
    return {"r2": r2, "mae": error}, outcome, []


def _score_classes(model: Model, rule: Rule, test: Samples, classes: Any) -> Scored:
    codes, tied = model.poll(test.X, rule, model.targets.elect)
    y, predicted = test.y, model.targets.decode([backends.to_host(codes[0])])
    right, ties = int((predicted == y).sum()), int(tied.sum())
    winner = "the first tied class" if rule.tie_break == "label" else "the nearest tied class"
    scores: dict[str, Any] = {"accuracy": right / len(y), "ties": ties}
    outcome = [
        ("Ties", counted(ties, "tied vote") + (f", won by {winner}" if ties else "")),
        ("Accuracy", f"{100 * right / len(y):.2f} % ({right:,} of {len(y):,})"),
    ]
    counts = Counter(zip(y.tolist(), predicted.tolist(), strict=True))
    names, every = [shortened(name, 24) for name in classes], range(len(classes))
    if len(classes) <= _WIDEST_TABLE:
        scores["confusion"] = [[counts[actual, guess] for guess in every] for actual in every]
        rows = [[name, *row] for name, row in zip(names, scores["confusion"], strict=True)]
        return scores, outcome, ["", *table([["actual \\ predicted", *names], *rows])]
    mistakes = [[names[a], names[p], n] for (a, p), n in counts.most_common() if a != p][:10]
    details = [
        "",
        "The commonest mistakes:",
        *table([["actual", "predicted", "rows"], *mistakes], 2),
    ]
    return scores, outcome, details if mistakes else []
