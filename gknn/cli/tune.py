"""`gknn tune`: the leave-one-out score of every k."""

from argparse import Namespace

import gknn
from gknn.cli import files, training
from gknn.cli.console import table
from gknn.cli.pictures import check_picture, save_picture
from gknn.tables.dataset import prepare


def run(args: Namespace) -> None:
    check_picture(args.plot, args.data, args.labels)
    data = prepare(*files.read_data(args))
    scores = training.leave_one_out(args, data, args.max_k)
    best = max(scores, key=training.merit)
    if data.classes is None:
        heads, label = ["R²", "mean absolute error"], "Leave-one-out R²"
        rows = [[score["k"], f"{score['r2']:.4f}", f"{score['mae']:.6g}"] for score in scores]
    else:
        heads, label = ["accuracy"], None
        rows = [[score["k"], f"{100 * score['accuracy']:.2f} %"] for score in scores]
    if args.plot:
        ks, merits = [score["k"] for score in scores], list(map(training.merit, scores))
        save_picture(gknn.plot.accuracy(ks, merits, label=label), args.plot)
    report = files.describe(data)
    training.describe(report, args, data, None)
    report.facts |= {**best, "scores": scores}
    marked = [[k, *cells, "<- best" if k == best["k"] else ""] for k, *cells in rows]
    verdict = f"The best k is {best['k']}, when each row is predicted from all the others."
    report.details = ["", *table([["k", *heads, ""], *marked], left=0), "", verdict]
    report.show(args.json)
