import csv
import gzip
import io
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gknn.tables.readers import read_batches, read_table
from gknn.tables.table import Reading

CLEAN = "长度,body mass,kind\n1.5,1200.25,甲\n-2.25,30,乙\n3,0.5,甲\n4.125,7,乙\n0.75,-8.5,甲\n"
X = [[1.5, 1200.25], [-2.25, 30], [3, 0.5], [4.125, 7], [0.75, -8.5]]
SEMICOLONS = CLEAN.replace(",", ";")
TABS = CLEAN.replace(",", "\t")

AS_SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": TABS,
    "bars": CLEAN.replace(",", "|"),
    "carets": CLEAN.replace(",", "^").replace("body mass", "body_mass"),
    "full-width commas": CLEAN.replace(",", "\uff0c"),
    "one doubled tab": TABS.replace("3\t", "3\t\t"),
    "tabs that align": TABS.replace("\t", "\t\t").replace("1200.25\t", "1200.25"),
    "runs of blanks": CLEAN.replace("body mass", '"body mass"')
    .replace(",", "  \t ")
    .replace("\n", " \n  "),
    "blanks after commas": CLEAN.replace(",", ", "),
    "blanks before quotes": CLEAN.replace(",甲", ', "甲"'),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and tabs": TABS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands blanks": SEMICOLONS.replace(".", ",").replace("1200", "1\xa0200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "other minus signs": CLEAN.replace("-2.25", "\u22122.25").replace("-8.5", "(8.5)"),
    "full-width digits": CLEAN.replace("30", "\uff13\uff10"),
    "units": CLEAN.replace(",甲", " kg,甲").replace(",乙", "kg,乙"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "a title": "Animals, as weighed\n\n" + SEMICOLONS,
    "a title as wide as the table": "Animals, as weighed, in 2024\n\n" + CLEAN,
    "a wider title": "Animals, large, small, 2024\n" + CLEAN,
    "a padded title": "Animals,,\n,,\n" + CLEAN,
    "export details": "sep=,\nRows,5\nBy,Ann\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("乙\n", "乙\n,,\n  \n\n"),
    "empty columns": "".join(f",{line.replace(',', ',,', 1)},,\n" for line in CLEAN.splitlines()),
    "a comma after the header": CLEAN.replace("kind", "kind,"),
    "a comma after each row": CLEAN.replace("甲", "甲,").replace("乙", "乙,"),
    "totals": CLEAN + "Total,1229.25,2\n",
    "a pandas index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "row names from R": "".join(
        f"{f'r{i},' if i else ''}{row}\n" for i, row in enumerate(CLEAN.splitlines())
    ),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-32", "gbk"]},
    "big-endian utf-16": ("\ufeff" + TABS).encode("utf-16-be"),
    "gzipped": gzip.compress(CLEAN.encode("gbk")),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=list(AS_SAVED))
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    data = read(content)
    assert data.train.X.tolist() == X
    assert [name.replace("_", " ") for name in data.columns.encoded_names] == ["长度", "body mass"]
    assert [data.classes[code] for code in data.train.y] == list("甲乙甲乙甲")


@pytest.mark.parametrize("word", ["Voë Mäsô-Leçrétâ", "插矩凑定", "Fefi 👨\u200d🎨 ✅", "4 ℃"])
def test_a_little_utf8_is_never_taken_for_another_encoding(read, word):
    assert word in read(f"x,y\n1,{word}\n2,b\n3,b\n").classes


def test_other_encodings(read):
    assert read("x;y\n1;groß\n2;süß\n".encode("cp1252")).classes == ["groß", "süß"]
    russian = "x,y\n1,кот\n2,пёс\n".encode("cp1251")
    assert read(russian).classes == ["кот", "пёс"]
    assert "read as windows-1251" in read(russian).notes[0].lower()
    assert read("x,y\n1,ねこ\n2,いぬ\n".encode("shift_jis")).classes == ["いぬ", "ねこ"]
    assert read(russian, Reading(encoding="cp1252")).classes[0] == "êîò"


def test_utf8_after_a_batch_of_ascii(read, monkeypatch):
    monkeypatch.setattr("gknn.tables.text.CHUNK", 100)
    assert read("x,y\n" + "1,a\n" * 99 + "2,é\n").classes == ["a", "é"]


def test_skipped_lines_have_no_say_in_the_separator(read):
    notes = "".join(f"Note {i}; weighed on day {i}; by Ann\n" for i in range(12))
    data = read(notes + "1,2,p\n3,4,q\n", Reading(skip=12))
    assert (data.train.X.tolist(), data.classes) == ([[1, 2], [3, 4]], ["p", "q"])


@pytest.mark.parametrize("separator", ";\t,")
def test_a_late_decimal_comma_never_leaves_thousands_as_decimals(read, monkeypatch, separator):
    def table(*cells):
        return "".join(f'"{cell}"{separator}{"ab"[i % 2]}\n' for i, cell in enumerate(cells))

    late = table(*["950", "1.200"] * 2500, "12,5")
    assert read(late).train.X[-3:].tolist() == [[950], [1200], [12.5]]
    monkeypatch.setattr("gknn.tables.text.CHUNK", 5000)
    with pytest.raises(ValueError, match=r"row 2, column 1: '1.200' may have.*--decimal"):
        read(late)
    assert read(late, Reading(decimal=",")).train.X[1] == 1200
    settled_in_time = table(*["950"] * 2500, "1.200", "12,5")
    assert read(settled_in_time).train.X[-3:].tolist() == [[950], [1200], [12.5]]


@pytest.mark.parametrize(
    ("text", "second"),
    [
        ("x;y\n950;a\n1.200;b\n12.000;a\n", None),
        ("x;v;w;y\n950;1.2;2,5;a\n1.200;1.3;3,5;b\n", None),
        ("x;y\n950;a\n1.200;b\n0.125;a\n", 1.2),
        ("x,y\n950,a\n1.200,b\n12.000,a\n", 1.2),
        ("x\ty\n950\ta\n1.200\tb\n1.200.000\ta\n", 1200),
    ],
)
def test_a_point_before_three_digits_follows_the_evidence(read, text, second):
    if second is None:
        with pytest.raises(ValueError, match=r"row 3, column 1 \(x\): '1.200' may have.*--decimal"):
            read(text)
    else:
        assert read(text).train.X[1, 0] == second


def test_a_pipe_that_calls_itself_seekable_gives_every_row(monkeypatch):
    class WindowsPipe(io.BufferedReader):
        def seekable(self):
            return True

        def seek(self, *_):
            return 0

    source, sink = os.pipe()
    os.write(sink, b"1.5,a\n" * 500)
    os.close(sink)
    pipe = WindowsPipe(io.FileIO(source))
    monkeypatch.setattr("gknn.tables.readers.open", lambda *_: pipe, raising=False)
    assert len(read_table("-", Reading())) == 500


@pytest.mark.parametrize(
    ("text", "header", "n_rows"),
    [
        ("1,2,a\n3,4,b\n5,6,c\n", None, 3),
        ("0,1,2\n3,4,1\n5,6,2\n", None, 3),
        (",?,a\n3,4,b\n5,6,a\n1,1,a\n", None, 4),
        ("Iris\n1,2,a\n3,4,b\n", None, 2),
        ("0,1,2\n0.5,1.5,1\n2.5,1.5,0\n", ("0", "1", "2"), 2),
        ("2019,2020,kind\n" + "5,7,a\n6,1,b\n" * 10, ("2019", "2020", "kind"), 20),
        ("size,2019,2020,y\n1,5,7,0\n2,6,1,1\n", ("size", "2019", "2020", "y"), 2),
        ("sky,play\n" + "sun,yes\nrain,no\n" * 3, ("sky", "play"), 6),
        ("sun,yes\nrain,no\n" * 3, None, 6),
        ("x,x,y\n1,2,a\n", ("x", "x (2)", "y"), 1),
        ("# a b\n1.5 2\n2.5 3\n", ("a", "b"), 2),
        ("x\n1.5\n2.5\n", ("x",), 2),
    ],
)
def test_the_header_is_told_from_the_data(tmp_path, text, header, n_rows):
    (path := tmp_path / "t.csv").write_text(text)
    table = read_table(str(path), Reading())
    assert (table.header, len(table)) == (header, n_rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("x,y,kind\n", "no rows below its header"),
        (CLEAN + "1,2\n", "row 7 has 2 cells, but the table has 3 columns"),
        (CLEAN + "1,2,甲,4\n", "row 7 has 4 cells"),
        (CLEAN + '1,2,"甲\n3,4,乙\n', "row 7: a quotation mark is not closed"),
        (CLEAN + '1,2,"甲\n3,4,"乙\n', "row 7: a quotation mark is not closed"),
        ("x,y\n1.5,2,a\n2.5,3,b\n", "row 1 has 2 names, but the rows below it have 3 cells"),
        ("x,y,z\n1.5,a\n2.5,b\n", "row 1 has 3 names, but the rows below it have 2 cells"),
        (CLEAN.replace("kind\n", "kind\ncm,kg,\n"), "rows 1 and 2 both look like a header"),
        ("x,7,0\n1,2,1\n5,3,0\n4,4,1\n", "row 1 mixes names and numbers.*--header or --no-header"),
        ("x;y\n1,234;a\n2,500;b\n", r"row 2, column 1 \(x\): '1,234' may have.*--decimal"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short or damaged"),
        (bytes(range(256)) * 9, "--encoding"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    text = "x;y\n1,234;a\n2,500;b\n"
    assert read(text, Reading(decimal=",")).train.X.tolist() == [[1.234], [2.5]]
    assert read(text, Reading(decimal=".")).train.X.tolist() == [[1234], [2500]]
    assert read("x,7,0\n1,2,1\n5,3,0\n", Reading(header=True)).columns.encoded_names == ["x", "7"]
    assert read("a,b\nx,y\n1,a\n2,b\n", Reading(skip=1)).columns.encoded_names == ["x"]
    assert read("1/5/a\n2/6/b\n", Reading(separator="/")).train.X.tolist() == [[1, 5], [2, 6]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_batches_keep_every_row_and_its_number(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("gknn.tables.text.CHUNK", 700)
    rows = [[str(i * 7), "两\n行" if i % 9 == 0 else "一行"] for i in range(500)]
    with open(path := tmp_path / "t.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows([["x", "y"], *rows])
    batches = list(read_batches(str(path), Reading(encoding=encoding)))
    assert len(batches) > 4
    assert np.concatenate([batch.row_numbers for batch in batches]).tolist() == list(range(2, 502))
    assert [cell for b in batches for cell in b.column(1).to_pylist()] == [row[1] for row in rows]


def test_a_row_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("gknn.tables.text.CHUNK", 100)
    monkeypatch.setattr("gknn.tables.text.LONGEST_ROW", 1000)
    with pytest.raises(ValueError, match="a row of over 1,000 characters"):
        read("1," * 2000)


words = st.text("abc ,;|\"'\n\té$=", min_size=1, max_size=6).map(lambda text: f"w{text}w")


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.integers(), words), min_size=4, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.booleans(),
)
def test_what_the_csv_module_writes_comes_back(tmp_path, rows, separator, quoting, has_header):
    text = io.StringIO()
    header = [("x", "n", "word")] * has_header
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(header + rows)
    (path := tmp_path / "t.csv").write_bytes(text.getvalue().encode())
    table = read_table(str(path), Reading())
    assert table.header == (header[0] if has_header else None)
    columns = [table.column(j).to_pylist() for j in range(table.width)]
    assert list(zip(*columns, strict=True)) == [tuple(map(str, row)) for row in rows]
