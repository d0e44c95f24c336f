"""Saves the pictures of `plot`, `tune` and `demo`."""

import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

from gknn.cli.files import check_output
from gknn.tables.atomic import whole_file

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


def check_picture(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, a picture that could not be saved. Get ready to draw."""
    if output is None:
        return
    check_output(output, *inputs)
    if _format(output) not in _FORMATS:
        raise ValueError(f"Cannot draw {output}. End the name in .png, .svg, .pdf or .jpg.")
    import_module("gknn.plot")  # says what to install, if need be
    import_module("matplotlib").use("agg")  # needs no screen


def save_picture(ax: Any, output: str) -> None:
    from matplotlib import pyplot

    with whole_file(output) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # we have said which font to install
        ax.figure.savefig(stream, format=_format(output), dpi=110)
    pyplot.close(ax.figure)


def _format(output: str) -> str:
    return Path(output).suffix[1:].lower()
