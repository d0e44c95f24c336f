"""Tells a file's format from its start, and names those that gknn does not read."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from gknn.tables import typed
from gknn.tables.delimited import read_delimited
from gknn.tables.table import Reading, Table

Reader = Callable[[Iterator[str], str, Reading], Iterator[Table]]  # of a file's text and its name
_ARCHIVES = {
    "a ZIP archive": rb"PK\x03\x04",
    "a bzip2 file": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "an xz file": rb"\xfd7zXZ\0",
    "a Zstandard file": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a tar archive": rb"(?s).{256}\0ustar",
}
_OTHER_BYTES = {
    "an Arrow or Feather file": rb"ARROW1\0|\xff\xff\xff\xff..\0\0",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\0-\x08\x0b-\x0c\x0e-\x1f]|ORC\n.\n",
    "an HDF5 file": rb"\x89HDF",
    "a netCDF file": rb"CDF[\x01\x02\x05]",
    "a MATLAB file": rb"MATLAB \d\.\d MAT",
    "an R data file": rb"(RDX\d\n)?X\n\0\0",
    "an SPSS file": rb"\$FL[23]@",
    "a Stata file": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an SQLite database": rb"SQLite format 3\0",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a PDF document": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff",
}
_OTHER_TEXT = {
    "XML or HTML": r"(?i)\s*<(\?xml|!doctype|html|table)\b",
    "JSON, but not JSON Lines": (
        r'\s*(\[\s*[\[{\]]|\[[^\]\n]*,[^\]\n]*\] *\n|\{ *\n|\{"(columns|schema|[^"]*":\{"0)":)'
    ),
    "a Matrix Market file": r"%%MatrixMarket",
}
_JSON_ROW = r'\s*\{\s*"[^"]*"\s*:'
_LIBSVM_ROW = r" *[-+\d.,eE]+([ \t]+(\d+|qid):[-+\d.eE]+)+[ \t]*(#.*)?$"
_FIRST_LINES = 20


def refuse_others(start: bytes | str, source: str) -> None:
    """Refuse a format that is known by the `start` of its bytes or its text, but is not read."""
    known: dict[str, Any] = _OTHER_TEXT if isinstance(start, str) else _ARCHIVES | _OTHER_BYTES
    for name, pattern in known.items():
        if re.match(pattern, start):
            advice = "Unpack it first" if name in _ARCHIVES else "Save the table as CSV or Parquet"
            raise ValueError(f"{source} is {name}, which gknn does not read. {advice}.")


def text_reader(text: str, source: str, reading: Reading) -> Reader:
    """Return the reader for a file that starts with `text`."""
    if text.count("\0") * 10 > len(text):
        raise ValueError(f"{source} is not a table or an array. If it is text, pass --encoding.")
    if reading.separator or reading.skip:
        return read_delimited
    refuse_others(text, source)
    lines = text.split("\n", _FIRST_LINES)[:_FIRST_LINES]
    if re.match(r"(?i)\s*(%.*\n\s*)*@relation\s", text):
        return typed.read_arff
    for row, reader in [(_JSON_ROW, typed.read_json_lines), (_LIBSVM_ROW, typed.read_libsvm)]:
        if any(re.match(row, line) for line in lines):
            return reader
    return read_delimited
