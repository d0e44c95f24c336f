"""What a cell means: nothing, a number however it is spelled, a date or a word."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
EITHER_MARK = "may have decimals or thousands. Pass --decimal , or --decimal ."


def _number(point: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?"


# Both Python's `re` and Arrow read these patterns.
WITH_POINT, WITH_COMMA = _number(".", ","), _number(",", ".")
_NUMBER = f"(?:{WITH_POINT}|{WITH_COMMA})"
_INFINITY = "(?i:[+-]?inf(?:inity)?)"
UNIT = r"(?:[$€£¥]|\s?[^\d\s.,+-][^\d]{0,11})"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATES = [
    r"\d{1,4}[-/.年]\s?\d{1,2}[-/.月]\s?\d{1,4}(?:[日T ,.].*)?",  # also the time 18.00.00
    r"(?:19|20)\d\d[-/年](?:0?[1-9]|1[0-2])月?",
    r"\d{1,2}:\d\d(?::\d\d.*| ?[ap]m)?",
    rf"(?:[a-z]+, )?(?:\d{{1,2}}[-. ]+)?{_MONTH}[-., ]+\d.*",
]
_RESPELLINGS = [
    ("[\u2212\u2013]", "-"),  # typographic minus signs
    (r"^\((.*)\)$", r"-\1"),  # accountants' negatives
    (r"^([\d.,]+)-$", r"-\1"),
]
_is_number = re.compile(rf"(?:-?[$€£¥])?{_NUMBER}\s?[%$€£¥]?|{_INFINITY}").fullmatch
_has_unit = re.compile(rf"-?([$€£¥])\s?{_NUMBER}|{_NUMBER}({UNIT})").fullmatch


def is_number(cell: str) -> bool:
    """Say whether one cell looks like a number. This is for judging a file's first rows."""
    return _is_number(cell.replace("\u2212", "-")) is not None


def tidy(text: str) -> str:
    """Return `text` without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def loose(text: str) -> str:
    """Return `text` without the differences that people seldom mean: case, width, a last dot."""
    text = tidy(unicodedata.normalize("NFKC", text)).casefold()
    return re.sub(r"(?<=\d)\.0+$|(?<=\w)\.$", "", text)


def is_stored_number(cells: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(cells.type) for test in tests)


def is_plain(cells: pa.Array) -> bool:
    """Say whether a column holds numbers or words, rather than dates, lists or bytes."""
    wordy = (pa.string(), pa.large_string(), pa.bool_())
    return is_stored_number(cells) or cells.type in wordy


def has_text(cells: pa.Array) -> bool:
    """Say whether `as_text` can spell a column out, as it cannot lists or arbitrary bytes."""
    try:
        return is_plain(cells) or cells.cast(pa.string()) is not None
    except pa.ArrowException:
        return False


def as_text(cells: pa.Array, keep: Container[str] = ()) -> pa.Array:
    """Return the cells as trimmed strings, with null for each that is missing and not in `keep`."""
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    missing = pc.is_in(text, pa.array([word for word in MISSING if not word or word not in keep]))
    return pc.if_else(missing, None, text) if missing.true_count else text


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return np.asarray(found.fill_null(False))


def are_dates(text: pa.Array) -> bool:
    return bool(matches(text, "|".join(_DATES)).sum() * 2 > len(text) - text.null_count)


def shared_unit(values: Iterable[str]) -> str:
    """Return the unit, such as kg or $, if it is the only one and most of `values` carry it."""
    found = [_has_unit(unicodedata.normalize("NFKC", value)) for value in values]
    units = [(match[1] or match[2]).strip() for match in found if match]
    return units[0] if len(set(units)) == 1 and 2 * len(units) > len(found) > 1 else ""


def as_numbers(
    cells: pa.Array, decimal: str | None, unit: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells as float64, and a mask of those that hold something other than a number.

    Those cells and the missing ones are NaN. Each number may have either decimal mark: `decimal`
    only settles the likes of 1.234 and 1,234. Without it the first has decimals, and the second
    is not read.
    """
    if not is_stored_number(cells):
        cells = as_text(cells)
    with suppress(pa.ArrowInvalid):  # most columns need no more than this
        plain = cells
        if decimal == "," and not is_stored_number(cells):
            plain = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
        _floats(plain[:100])  # a cast is slow to fail on many cells
        return _floats(plain), np.zeros(len(cells), bool)
    typed = cells.dictionary_encode()  # each distinct cell is worked out once
    text = pc.utf8_normalize(typed.dictionary, "NFKC")
    if unit:
        text = pc.replace_substring_regex(text, rf"^(-?)\Q{unit}\E\s?|\s?\Q{unit}\E$", r"\1")
    for pattern, replacement in _RESPELLINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    point, comma = matches(text, f"{WITH_POINT}|{_INFINITY}"), matches(text, WITH_COMMA)
    if decimal == ",":
        point &= ~comma
    elif decimal is None:
        unsettled = point & comma & matches(text, ".*,.*")
        point, comma = point & ~unsettled, comma & ~unsettled
    without_commas = pc.replace_substring_regex(text, "[, ']", "")
    with_point = pc.replace_substring(pc.replace_substring_regex(text, "[. ']", ""), ",", ".")
    plain = pc.if_else(point, without_commas, pc.if_else(comma, with_point, None))
    plain = plain.take(typed.indices)
    return _floats(plain), np.asarray(pc.and_(plain.is_null(), typed.is_valid()))


def without(cells: pa.Array, markers: Sequence[str], decimal: str | None) -> pa.Array:
    """Blank the cells that are one of `markers`, or are the same number as one."""
    if not is_plain(cells):
        return cells
    numbers, _ = as_numbers(pa.array(markers), ".")
    marked = np.asarray(pc.is_in(as_text(cells), pa.array(markers)))
    return pc.if_else(marked | np.isin(as_numbers(cells, decimal)[0], numbers), None, cells)


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
