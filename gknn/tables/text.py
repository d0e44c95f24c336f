"""Turns a file's bytes into text, a few megabytes at a time."""

import csv
import io
from collections.abc import Iterator
from typing import IO

from gknn.tables.table import Reading

CHUNK = 1 << 22  # characters in a batch
LONGEST_ROW = 1 << 24


def is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")


def find_encoding(stream: IO[bytes], reading: Reading) -> str:
    if reading.encoding:
        return reading.encoding
    import chardet

    sample, era = stream.read(CHUNK), chardet.EncodingEra.MODERN_WEB
    stream.seek(0)
    found = chardet.detect(sample, encoding_era=era, max_bytes=CHUNK)["encoding"]
    if found in (None, "ascii"):  # what follows the sample need not be ASCII
        return "utf-8"
    return found if is_unicode(found) else reading.usual_encoding or found


def read_chunks(stream: IO[bytes], encoding: str, source: str) -> Iterator[str]:
    """Yield the text in pieces that each end with the end of a row."""
    try:
        with io.TextIOWrapper(stream, encoding) as file:
            while text := file.read(CHUNK):
                pieces, extra, quotes = [text], 0, text.count('"')
                while line := file.readline(LONGEST_ROW):
                    if len(line) == LONGEST_ROW:
                        raise ValueError(f"{source} has a row of over {LONGEST_ROW:,} characters.")
                    pieces.append(line)
                    extra, quotes = extra + len(line), quotes + line.count('"')
                    if quotes % 2 == 0 or extra > csv.field_size_limit():
                        break
                yield "".join(pieces) + ("" if pieces[-1].endswith("\n") else "\n")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot read {source} as {encoding} text. If it is a table, name its encoding with "
            f"--encoding, or save it as UTF-8."
        ) from error
