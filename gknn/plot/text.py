"""Draws users' words as they are: never as mathematics, and in a font that has their letters."""

import textwrap
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text

_LONGEST_NAME = 28
_KEEP_TABS: dict[str, Any] = {"expand_tabs": False, "replace_whitespace": False}


def caption(name: Any, most: int = _LONGEST_NAME) -> str:
    """Return a column's or a class's name on one line, without its middle if it is too long."""
    text = "".join(" " if unicodedata.category(c) == "Cc" else c for c in str(name))
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def axis_label(name: Any, width: int = 36) -> str:
    """Return a name in a few lines, each about as long as `width` Latin letters."""
    if any(unicodedata.east_asian_width(letter) in "WF" for letter in str(name)):
        width //= 2
    # Lines may also end after an underscore, where a tab waits until they are cut.
    lines = textwrap.wrap(caption(name, 5 * width).replace("_", "_\t"), width, **_KEEP_TABS)
    return "\n".join(lines).replace("\t", "")


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """Return the properties with which Matplotlib draws `texts` letter for letter."""
    families = list(mpl.rcParams["font.family"])
    lacking = {c for text in texts for c in text if c.isprintable()}
    lacking -= _letters(font_manager.findfont(font_manager.FontProperties()), lacking)
    for font in _installed_fonts() if lacking else []:
        if found := _letters(font.fname, lacking):
            families.append(font.name)
            if not (lacking := lacking - found):
                break
    if lacking:
        warnings.warn(
            f"No installed font has {''.join(sorted(lacking)[:8])}, so boxes are drawn instead. "
            "Install a Noto font that does: for Chinese, Noto Sans CJK "
            "(apt install fonts-noto-cjk).",
            stacklevel=3,
        )
    return {"fontfamily": families, "parse_math": False, "usetex": False}


def add_notes(
    ax: Axes, lines: list[str], style: dict[str, Any], *, across_figure: bool = False
) -> None:
    """Say what the picture leaves out, under `ax` or under the whole grid that it is in."""
    text = "\n".join(lines)
    look: dict[str, Any] = {"fontsize": "small", "color": "0.35", "gid": "notes", **style}
    if lines and across_figure:
        ax.figure.supxlabel(text, **look)
    elif lines:
        ax.annotate(text, (0, 0), (0, -8), (ax, ax.xaxis.label), "offset points", va="top", **look)


def notes(ax: Axes) -> list[str]:
    """Return what the figure of `ax` says that it left out.

    Parameters
    ----------
    ax : Axes
        Any axes of a picture from `gknn.plot`.

    Examples
    --------
    >>> from gknn.plot import pairs
    >>> notes(pairs([[0, 1, 2], [3, 5, 4]], ["a", "b"], features=[0, 1])[0, 0])
    ['Not drawn: feature 3.']
    """
    texts = ax.figure.findobj(Text)
    return [line for t in texts if t.get_gid() == "notes" for line in t.get_text().splitlines()]


@cache
def _installed_fonts() -> list[font_manager.FontEntry]:
    """Return the upright fonts, plain sans-serif ones first."""
    manager = font_manager.fontManager
    # Matplotlib's list is cached on disk, and so lacks the font that we told the user to install.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):
            manager.addfont(path)
    # The Last Resort font has a box for every letter.
    fonts = [f for f in manager.ttflist if f.style == "normal" and "Resort" not in f.name]
    return sorted(fonts, key=lambda font: (font.weight != 400, "Sans" not in font.name, font.name))


def _letters(path: str, wanted: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # removed since Matplotlib listed it
        return set()
    return {letter for letter in wanted if font.get_char_index(ord(letter))}
