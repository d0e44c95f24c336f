import csv
import errno
import io
import os

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gknn.tables.atomic import whole_file
from gknn.tables.writers import write_csv, write_file


def through_csv(table):
    write_csv([table], (stream := io.BytesIO()).write)
    return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))


@given(
    st.lists(
        st.tuples(st.text('a,"\n\r é').map("w{}".format), st.floats(allow_nan=False)), min_size=1
    )
)
def test_the_csv_module_reads_back_every_word_and_bit(rows):
    words, numbers = zip(*rows, strict=True)
    header, *back = through_csv(pa.table({"a,b": words, "x": numbers}))
    assert header == ["a,b", "x"]
    assert [(word, float(number)) for word, number in back] == rows


def test_formulas_stay_text_and_signed_numbers_stay_as_typed():
    kept, formulas = ["007", "-1", "+1", "-1.5e3", "+", "-", "a=b"], ["=1+1", "+A1", "-1+2", "@x"]
    cells = [cell for (cell,) in through_csv(pa.table({"=name": kept + formulas}))]
    assert cells == ["'=name", *kept, *(f"'{formula}" for formula in formulas)]


@pytest.mark.parametrize("name", ["a.csv", "a.CSV.gz", "a.tsv", "a.parquet"])
def test_each_format_holds_every_batch(tmp_path, name):
    labels = pa.array(["007", "a b"]).dictionary_encode()
    write_file([pa.table({"y": labels, "x": [0.1, x]}) for x in (2.0, 3.5)], str(tmp_path / name))
    if name.endswith("parquet"):
        frame = pd.read_parquet(tmp_path / name)
    else:
        frame = pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name else ",")
    assert frame.to_dict("list") == {"y": ["007", "a b"] * 2, "x": [0.1, 2, 0.1, 3.5]}


@pytest.mark.parametrize(
    "fault", [ValueError(), KeyboardInterrupt(), OSError(errno.ENOSPC, "Full")]
)
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_fault_leaves_the_earlier_file_and_nothing_else(tmp_path, fault, name):
    def batches():
        yield pa.table({"x": [1]})
        raise fault

    (path := tmp_path / name).write_text("earlier")
    with pytest.raises(type(fault)):
        write_file(batches(), str(path))
    assert (path.read_text(), os.listdir(tmp_path)) == ("earlier", [name])


def test_a_link_and_the_permissions_outlive_a_rewrite(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with whole_file(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
