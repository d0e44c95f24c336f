"""Sorts the words of a column, labels or categories, into those that mean the same."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gknn.tables.cells import MISSING, as_numbers, as_text, is_stored_number, loose, tidy
from gknn.tables.table import Choices, listing


def kept_markers(column: pa.Array, choices: Choices) -> tuple[list[str], list[str]]:
    """Return the markers of a missing cell that are words in this column, and notes on doubts.

    They are those that the user has named, and NA if most other words are codes such as EU and AS.
    Each note has {} in place of the column's name.
    """
    if is_stored_number(column):
        return [], []
    typed = as_text(column.unique(), keep=MISSING).unique()
    words = as_text(typed)
    is_code = np.asarray(pc.match_substring_regex(words, "^[A-Z]{2}$").fill_null(False))
    mostly_codes = 2 * is_code.sum() > len(words) - words.null_count
    present = set(typed.to_pylist())
    settled = {"?", *choices.missing, *choices.not_missing}
    doubtful = [word for word in MISSING if word not in settled and word in present]
    kept, notes = list(choices.not_missing), []
    if mostly_codes and "NA" not in settled:
        kept.append("NA")
    for word in doubtful if as_numbers(words, ".")[1].any() else ():
        notes.append(
            f"Read {word} in {{}} as a code like the others. If it is not, pass --missing {word}."
            if word in kept
            else f"Read {word} in {{}} as missing. If it is not, pass --not-missing {word}."
        )
    return kept, notes


def vocabulary(text: pa.Array, *, as_typed: bool) -> tuple[list[str], list[str]]:
    """Return the distinct words in order, each in its commonest spelling, and notes on merges.

    Numbers come in numeric order, so that a tied vote goes the same way as in Python.
    """
    counts = pc.value_counts(text.drop_null()).to_pylist()
    spellings: dict[str, list[str]] = {}
    for entry in sorted(counts, key=lambda entry: (-entry["counts"], entry["values"])):
        spellings.setdefault(_key(entry["values"], as_typed), []).append(entry["values"])
    words = sorted(alike[0] for alike in spellings.values())
    values, _ = as_numbers(pa.array(words, pa.string()), ".")
    if not np.isnan(values).any():
        words = [words[i] for i in np.argsort(values, kind="stable")]
    merged = [
        f"{other} as {usual}"
        for usual, *others in spellings.values()
        for other in others
        if tidy(other) != tidy(usual)
    ]
    return words, [f"Counted {listing(merged, 4)} (--as-typed keeps them apart)."] if merged else []


def encode_words(text: pa.Array, words: Sequence[str], *, as_typed: bool) -> np.ndarray:
    """Return each cell's position in `words`: -1 if it is missing, `len(words)` if it is new."""
    keys: list[Callable[[str], str]] = [tidy] if as_typed else [tidy, _key, loose]
    lookups = [(key, {key(word): i for i, word in enumerate(words)}) for key in keys]
    cells = text.dictionary_encode()
    codes = [
        next((known[key(cell)] for key, known in lookups if key(cell) in known), len(words))
        for cell in cells.dictionary.to_pylist()
    ]
    return np.array([*codes, -1])[np.asarray(cells.indices.fill_null(-1))]


def _key(word: str, as_typed: bool = False) -> str:
    """Yes and yes are one word, but case counts in a short code: the letter a, the genes Aa."""
    key = loose(word)
    if re.fullmatch(r"-?\d\.\d+e\+\d\d", key):  # as NumPy's savetxt writes even whole numbers
        key = loose(repr(float(key)))
    is_code = len(key) <= 2 and key.isalpha() and key not in ("no", "ok")
    return tidy(word) if as_typed or is_code else key
