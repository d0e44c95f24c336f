"""`gknn demo`: the classroom example, then real handwritten digits."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

import gknn
from gknn.cli.console import Report, show, table
from gknn.cli.evaluate import evaluate
from gknn.cli.parser import build_parser
from gknn.cli.pictures import check_picture, save_picture
from gknn.tables.dataset import prepare
from gknn.tables.labels import Labelled
from gknn.tables.table import Choices, Table

# The corners of each class's box, both included.
BOXES = {"A": ((0, 12), (7, 19)), "B": ((12, 12), (19, 19)), "C": ((7, 0), (12, 7))}
QUERY, K, POINTS_PER_BOX = (10, 10), 4, 10


def run(args: Namespace) -> None:
    check_picture(args.plot)
    show(_classroom(args))
    show(["", "2. Handwritten digits, 8 x 8 pixels each (E. Alpaydin and C. Kaynak, UCI)", ""])
    _digits(args).show()
    show(["", "Try your own table next: gknn evaluate FILE"])


def classroom_points(seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    boxes = [rng.integers(*box, (POINTS_PER_BOX, 2), endpoint=True) for box in BOXES.values()]
    return np.concatenate(boxes), np.repeat(list(BOXES), POINTS_PER_BOX)


def _classroom(args: Namespace) -> list[str]:
    X, y = classroom_points(args.seed)
    model = gknn.KNeighborsClassifier(K, backend=args.backend).fit(X, y)
    vote = model.vote([QUERY])
    voters = zip(vote.rows[0], vote.distances[0], strict=True)
    rows = [[tuple(X[i].tolist()), y[i], f"{distance:.2f}"] for i, distance in voters]
    votes = dict(zip(model.classes_, (vote.shares[0] * K).round().astype(int), strict=True))
    winner = vote.labels[0]
    leaders = " and ".join(name for name, n in votes.items() if n == votes[winner])
    tie = f"It is a tie between {leaders}, and a tie goes to the first class. "
    lines = [
        "1. The classroom example",
        "",
        f"There are {POINTS_PER_BOX} random points in each of three boxes:",
        *(f"  {name}: x {x0}-{x1}, y {y0}-{y1}" for name, ((x0, y0), (x1, y1)) in BOXES.items()),
        f"Which class is {QUERY} in? Its k = {K} nearest neighbours vote.",
        "",
        *(f"  {line}" for line in table([["point", "class", "distance"], *rows], left=2)),
        "",
        f"Votes: {', '.join(f'{name} {n}' for name, n in votes.items())}",
        f"{tie if vote.tied[0] else ''}{QUERY} is in class {winner}.",
    ]
    if args.plot:
        ax = gknn.plot.neighbors(model, X, y, QUERY, names=["x", "y"])
        ax.set_aspect("equal")
        ax.locator_params(integer=True)
        save_picture(ax, args.plot)
        lines.append(f"The picture is in {args.plot}.")
    return lines


def _digits(args: Namespace) -> Report:
    from sklearn.datasets import load_digits

    rows = np.column_stack(load_digits(return_X_y=True))
    digits = Table("scikit-learn's digits", rows, np.arange(1, len(rows) + 1))
    options = build_parser().parse_args(["evaluate", digits.source, "--backend", args.backend])
    labelled = Labelled(digits, digits, digits.width - 1, inside=True)
    data = prepare(labelled, Choices(), hold_out=(options.test_size, args.seed))
    return evaluate(options, replace(data, columns=replace(data.columns, label="the digit")))
