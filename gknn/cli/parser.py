"""The commands, their options and their help. Nothing heavy is imported here."""

import argparse
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from gknn import __version__
from gknn.cli.console import aside

_FIRST_STEPS = """
  gknn demo
  gknn evaluate flowers.csv
  gknn fit flowers.csv -k auto -o flowers.gknn
  gknn predict flowers.gknn new.csv -o predictions.csv"""
# Each command's help ends with its own.
_EXAMPLES = [
    "gknn demo --plot demo.png",
    "gknn evaluate flowers.csv",
    "gknn evaluate patients.xlsx --label diagnosis --drop name -k auto",
    "gknn evaluate houses.csv --label price --regress",
    "gknn evaluate train.npy --labels y.npy --test test.npy --test-labels test-y.npy",
    "gknn tune flowers.csv",
    "gknn tune flowers.csv --max-k 50 --plot k.png",
    "gknn fit flowers.csv -k auto -o flowers.gknn",
    "gknn fit houses.csv --label price --regress -o houses.gknn",
    "gknn predict flowers.gknn new.csv",
    "gknn predict flowers.gknn new.csv --proba --neighbors -o predictions.parquet",
    "gknn plot flowers.csv -o pairs.png",
    "gknn plot flowers.csv --query 6.0 2.9 4.9 1.6 -o query.png",
    "gknn plot flowers.csv --regions --features 3 4 -o regions.png",
    "gknn info --check",
]
_COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)
        # Left to itself, argparse may take values such as -1,2,3 and -1e-3 for options. It has no
        # public setting for that, so a test fails if this name changes.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        aside(f"gknn: error: {message} (see {self.prog} --help)")
        self.exit(2)


def build_parser() -> argparse.ArgumentParser:
    about = "Exact k-nearest neighbours, from a file to predictions."
    parser = _Parser(prog="gknn", description=about, epilog=f"examples:{_FIRST_STEPS}")
    parser.add_argument("--version", action="version", version=f"gknn {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def command(name: str, summary: str, *groups: Callable[[Any], Any]) -> argparse.ArgumentParser:
        about = f"{summary[0].upper()}{summary[1:]}."
        examples = [line for line in _EXAMPLES if line.split()[1] == name]
        epilog = "\n  ".join(["examples:", *examples])
        sub = commands.add_parser(name, help=summary, description=about, epilog=epilog)
        for add_group in groups:
            add_group(sub)
        return sub

    add = command("demo", "see it work, with no file", _backend).add_argument
    add("--plot", metavar="FILE", help="draw the classroom example")
    add("--seed", type=_whole(0), default=0, metavar="N", help="of the points (0)")

    command("evaluate", "score a model on rows it has not seen", _data, _json, _model_and_k, _test)

    tune = command("tune", "find the best k, by leaving out each row in turn", _data, _json, _model)
    tune.add_argument("--max-k", type=_whole(1), metavar="K", help="the largest k to try (30)")
    tune.add_argument("--plot", metavar="FILE", help="draw the score against k")

    fit = command("fit", "train on every row, and save the model", _data, _json, _model_and_k)
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")

    predict = command("predict", "label new rows with a saved model", _json, _backend, _text)
    add, formats = predict.add_argument, ".csv, .tsv, .csv.gz or .parquet"
    add("model", metavar="MODEL", help="a file from gknn fit or gknn.save")
    add("queries", metavar="QUERIES", help="a table or array; - is standard input")
    add("-o", "--output", metavar="FILE", help=f"{formats} (CSV on standard output)")
    add("--id", metavar="COLUMN", help="copy this column (the id, if any)")
    add("--proba", action="store_true", help="add each class's share of the vote")
    add("--neighbors", action="store_true", help="add the rows that voted, and their distances")
    add("--plain", action="store_true", help="put no apostrophe before text such as +ve or =1")

    plot = command("plot", "draw pairs of features, a query, or regions", _data, _model_and_k)
    plot.add_argument("-o", "--output", required=True, metavar="FILE", help=".png, .svg or .pdf")
    either = plot.add_mutually_exclusive_group().add_argument
    either("--query", nargs="+", metavar="VALUE", help="circle the neighbours of this point")
    either("--regions", action="store_true", help="colour the plane of two features by prediction")
    plot.add_argument("--features", **_COLUMNS, help="use only these columns")

    add = command("info", "show the backends, devices and instruction set", _json).add_argument
    add("--check", action="store_true", help="compare every screen with the reference")
    return parser


def _data(parser: Any) -> None:
    formats = "delimited text, Excel, Parquet, JSON Lines, ARFF, LIBSVM or an array"
    parser.add_argument("data", metavar="DATA", help=formats)
    add = parser.add_argument_group("columns (by name, or by number from 1)").add_argument
    add("--label", metavar="COLUMN", help="what to predict (label or target, else the last)")
    add("--labels", metavar="FILE", help="take the labels from another file")
    add("--regress", action="store_true", help="predict a number, not a class")
    add("--id", metavar="COLUMN", help="what tells the rows apart: predict copies it")
    add("--keep", **_COLUMNS, help="use these, even if they look like ids, codes or the label")
    add("--drop", **_COLUMNS, help="leave these out")
    add("--category", **_COLUMNS, help="treat these as categories, whatever they look like")
    values = _COLUMNS | {"metavar": "VALUE"}
    add("--missing", **values, help="such as -999 or unknown: fill these")
    add("--not-missing", **values, help="such as NA or null: keep these as labels and categories")
    add("--as-typed", action="store_true", help="keep Yes and yes, or 1 and 1.0, apart")
    _text(parser)


def _text(parser: Any) -> None:
    add = parser.add_argument_group("reading (worked out from the file, unless given)").add_argument
    add("--separator", metavar="CHAR", help="a character, tab, tabs (runs of them) or blanks")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as shift_jis or cp1251")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--skip", type=_whole(0), metavar="N", help="how many rows are above the table")
    add("--keep-totals", action="store_true", help="a last row that starts with Total is data")


def _model(parser: Any) -> Any:
    group = parser.add_argument_group("model")
    add, metrics = group.add_argument, "such as manhattan or cosine (euclidean)"
    add("--metric", type=str.lower, default="euclidean", help=metrics)
    add("--weights", **_one_of("uniform", "distance"), help="of the neighbours' votes (uniform)")
    ties = "the first class, or the nearest, wins a tied vote (label)"
    add("--tie-break", **_one_of("label", "nearest"), help=ties)
    scales = "auto is minmax for tables, unless it would distort the metric (auto)"
    add("--scale", **_one_of("auto", "none", "minmax", "zscore", "sigmoid"), help=scales)
    _backend(group)
    return group


def _model_and_k(parser: Any) -> None:
    add = _model(parser).add_argument
    add("-k", type=_count_or_auto, default=5, help="how many neighbours vote, or auto (5)")


def _test(parser: Any) -> None:
    group = parser.add_argument_group("test rows")
    add, either = group.add_argument, group.add_mutually_exclusive_group().add_argument
    either("--test", metavar="FILE", help="test on this file, and train on all of DATA")
    share = "or hold out this share of DATA (0.1)"
    either("--test-size", type=_fraction, default=0.1, metavar="SHARE", help=share)
    add("--test-labels", metavar="FILE", help="the labels of --test, if apart")
    add("--seed", type=_whole(0), default=0, metavar="N", help="of the split (0)")


def _backend(parser: Any) -> None:
    backends = _one_of("auto", "numpy", "cupy")
    parser.add_argument("--backend", **backends, help="auto takes whichever is sooner (auto)")


def _json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, not the report")


def _one_of(*choices: str) -> dict[str, Any]:
    return {"type": str.lower, "choices": choices, "default": choices[0]}


def _whole(least: int, alternative: str = "") -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            wanted = f"a whole number of {least} or more{alternative}"
            raise argparse.ArgumentTypeError(f"takes {wanted}, not {text!r}")
        return int(text)

    return parse


def _count_or_auto(text: str) -> int | None:
    return None if text.lower() == "auto" else _whole(1, ", or auto")(text)


def _fraction(text: str) -> float:
    with suppress(ValueError):
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < fraction < 1:
            return fraction
    raise argparse.ArgumentTypeError(f"takes a share between 0 and 1, such as 0.2, not {text!r}")
