"""`gknn tune`: the leave-one-out score of every k."""

from argparse import Namespace

from gknn.cli import files, training
from gknn.cli.console import fields, show, table
from gknn.cli.pictures import check_picture, save_picture
from gknn.tables.dataset import prepare


def run(args: Namespace) -> None:
    check_picture(args.plot, args.data, args.labels)
    data = prepare(*files.read_data(args))
    scores = training.leave_one_out(args, data, args.max_k)
    if scores.errors is None:
        heads = ["accuracy"]
        cells = [[f"{100 * value:.2f} %"] for value in scores.values]
        results = {"accuracy": scores.values}
    else:
        heads = ["R²", "mean absolute error"]
        cells = [
            [f"{r2:.4f}", f"{e:.6g}"] for r2, e in zip(scores.values, scores.errors, strict=True)
        ]
        results = {"r2": scores.values, "mae": scores.errors}
    if args.plot:
        from gknn import plot

        label = None if scores.errors is None else "Leave-one-out R²"
        save_picture(plot.accuracy(scores.ks, scores.values, label=label), args.plot)
    read, what_was_read = files.describe(data)
    settings, model_line = training.describe(args, data, None)
    best = {name: values[scores.best - 1] for name, values in results.items()}
    by_k = [{"k": k} | {name: values[k - 1] for name, values in results.items()} for k in scores.ks]
    rows = [[k, *cells[k - 1], "<- best" if k == scores.best else ""] for k in scores.ks]
    report = [
        *fields([*what_was_read, model_line]),
        "",
        *table([["k", *heads, ""], *rows], left=0),
        "",
        f"The best k is {scores.best}, when each row is predicted from all the others.",
    ]
    show(args, {**settings, "k": scores.best, **best, "scores": by_k, **read}, report)
