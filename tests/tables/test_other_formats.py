import bz2
import gzip
import io
import lzma
import pickle
import struct
import uuid
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from gknn.tables import arrays
from gknn.tables.readers import read_table
from gknn.tables.table import Reading

IMAGES = np.arange(7 * 2 * 3).reshape(7, 2, 3)
LABELS = np.array([3, 10, 3, 2, 10, 2, 3])


def idx(array, code=0x08):
    head = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return head + array.astype(arrays.IDX_TYPES[code]).tobytes()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(arrays, "BATCH_BYTES", 100)


@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", "f8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_npy_and_npz_keep_their_values_and_their_size(tmp_path, dtype, order):
    images = IMAGES.astype(dtype, order=order)
    np.save(tmp_path / "a.npy", images)
    np.savez_compressed(tmp_path / "a.npz", images)
    for name in ["a.npy", "a.npz"]:
        cells = read_table(str(tmp_path / name), Reading()).cells
        assert cells.dtype == np.dtype(dtype).newbyteorder("=")
        assert cells.tolist() == images.reshape(7, 6).tolist()


@pytest.mark.parametrize("code", list(arrays.IDX_TYPES))
def test_idx_with_labels_in_another_file(tmp_path, read, code):
    (tmp_path / "labels").write_bytes(idx(LABELS))
    data = read(gzip.compress(idx(IMAGES, code)), labels=tmp_path / "labels")
    assert data.train.X.tolist() == IMAGES.reshape(7, 6).tolist()
    assert data.classes == ["2", "3", "10"]
    assert data.train.y.tolist() == [1, 2, 1, 0, 2, 0, 1]


def test_labels_of_an_array(tmp_path, read):
    rows = IMAGES.reshape(7, 6)
    words = [f"class {label}" for label in LABELS]
    np.save(tmp_path / "last.npy", np.column_stack([rows, LABELS]).astype(float))
    np.savez(tmp_path / "beside.npz", X=rows, y=np.array(words))
    (tmp_path / "beside.gz").write_bytes(gzip.compress((tmp_path / "beside.npz").read_bytes()))
    np.save(tmp_path / "rows.npy", rows)
    (tmp_path / "bare.txt").write_text("\n".join(words))
    (tmp_path / "named.txt").write_text("\n".join(["kind", *words]))
    for data in [
        read(tmp_path / "last.npy"),
        read(tmp_path / "beside.npz"),
        read(tmp_path / "beside.gz"),
        read(tmp_path / "rows.npy", labels=tmp_path / "bare.txt"),
        read(tmp_path / "rows.npy", labels=tmp_path / "named.txt"),
    ]:
        assert data.train.X.tolist() == rows.tolist()
        assert [int(data.classes[code].split()[-1]) for code in data.train.y] == LABELS.tolist()


def test_an_array_of_words_has_its_labels_beside_it_too(tmp_path, read):
    np.savez(tmp_path / "a.npz", X=[["red", "big"], ["blue", "small"]] * 2, y=[5, 5, 7, 7])
    data = read(tmp_path / "a.npz")
    assert (data.classes, len(data.columns.features)) == (["5", "7"], 2)


def test_one_of_several_arrays_is_picked_by_name(tmp_path, read):
    path = tmp_path / "digits.npz"
    np.savez(path, x_train=IMAGES, y_train=LABELS, x_test=IMAGES[:3], y_test=LABELS[:3])
    with pytest.raises(ValueError, match=r"x_train, y_train, x_test, y_test.*digits.npz:x_train"):
        read(path)
    assert read(tmp_path / "digits.npz:x_test").train.y.tolist() == [0, 1, 0]


def test_bad_arrays_are_refused(tmp_path, read):
    path = tmp_path / "a.npy"
    for array, message in [
        (np.array([[{}, 1]], object), "pickled objects are never loaded"),
        (np.ones((2, 2), complex), "complex"),
        (np.ones((0, 3)), "no rows"),
        (np.array([[1, 0], [np.nan, 1]]), "row 2, column 1: 'nan' is missing or NaN"),
        (np.array([[1, 0], [np.inf, 1]]), "row 2, column 1: 'inf' is infinite"),
        (IMAGES, "--labels"),
    ]:
        np.save(path, array)
        with pytest.raises(ValueError, match=message):
            read(path)
    for content in [
        path.read_bytes()[:-1],
        path.read_bytes()[:20],
        idx(IMAGES)[:-1],
        idx(IMAGES)[:9],
    ]:
        with pytest.raises(ValueError, match="cut short"):
            read(content)
    for content in [idx(LABELS[:6]), b"y\n0\n1\n0\n1\n0\n1\n"]:
        (tmp_path / "labels").write_bytes(content)
        with pytest.raises(ValueError, match=r"has 7 rows, but .* has 6 labels"):
            read(path, labels=tmp_path / "labels")


def test_parquet_columns_of_every_type(tmp_path, read):
    frame = pd.DataFrame(
        {
            "x": np.float32([0.1, np.nan, 0.5]),
            "tame": [True, False, True],
            "coat": pd.Categorical(["fur", "fur", "wool"]),
            "seen": pd.date_range("2024-01-01", periods=3),
            "tags": [[1], [2, 3], []],
            "kind": ["007", "+1", "007"],
        },
        index=[5, 9, 2],
    )
    frame.to_parquet(path := tmp_path / "t.parquet")
    data = read(path)
    assert data.columns.encoded_names == ["x", "tame=false", "tame=true", "coat=fur", "coat=wool"]
    x = float(np.float32(0.1))
    assert data.train.X.tolist() == [
        [x, 0, 1, 1, 0],
        [(x + 0.5) / 2, 1, 0, 1, 0],
        [0.5, 0, 1, 0, 1],
    ]
    assert data.classes == ["+1", "007"]
    assert np.array_equal(data.columns.transform(frame.iloc[:, ::-1]), data.train.X)
    with pytest.raises(ValueError, match="cut short or damaged"):
        read(path.read_bytes()[:-3])


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1, 2, 3], pa.timestamp("ns")),
        pa.array([1, 2, 2**50], pa.timestamp("s", "UTC")),
        pa.array([1, 2, 3], pa.duration("ns")),
        pa.array([1, 2, 3], pa.time64("ns")),
        pa.array([uuid.UUID(int=2**127 + i).bytes for i in range(3)], pa.uuid()),
        pa.array([b"\xff", b"\xfe", None], pa.large_binary()),
        pa.array([b"\xff", b"\xfe", None], pa.binary(1)),
        pa.array([{"at": 1}] * 3, pa.struct([("at", pa.timestamp("ns"))])),
    ],
    ids=lambda column: str(column.type),
)
def test_parquet_columns_that_are_no_numbers_or_words_are_left_out(tmp_path, read, column):
    table = pa.table({"x": [5, 7, 6], "odd": column, "y": ["a", "b", "a"]})
    pyarrow.parquet.write_table(table, path := tmp_path / "t.parquet")
    for data in [read(path), read(path, missing=["-9"], hold_out=(0.3, 0))]:
        assert data.columns.encoded_names == ["x"]
        assert data.notes[0].startswith("Left out odd (")


ARFF = """% Animals
@RELATION animals
@attribute 'body mass' numeric
@attribute coat {fur, 'fine wool'}
@attribute kind {甲, 乙}
@data
1.5, fur, 甲
?, 'fine wool', 乙
{0 3.5, 2 乙}
"""
JSON_LINES = """{"body mass": 1.5, "coat": "fur", "kind": "甲"}
{"coat": "fine wool", "kind": "\\u4e59"}

{"kind": "乙", "body mass": 3.5, "coat": "fur"}"""


@pytest.mark.parametrize("text", [ARFF, JSON_LINES], ids=["ARFF", "JSON Lines"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_arff_and_json_lines_are_tables(read, text, encoding):
    data = read(text.replace("\n", "\r\n").encode(encoding))
    assert data.columns.encoded_names == ["body mass", "coat=fine wool", "coat=fur"]
    assert data.train.X.tolist() == [[1.5, 0, 1], [2.5, 1, 0], [3.5, 0, 1]]
    assert [data.classes[code] for code in data.train.y] == list("甲乙乙")


def test_numbers_that_arff_declares_as_classes_are_classes(read):
    codes = [str(100 * i) for i in range(30)]
    head = f"@relation r\n@attribute x numeric\n@attribute y {{{','.join(codes)}}}\n@data\n"
    assert read(head + "".join(f"1.5,{code}\n" for code in codes), label="y").classes == codes


def test_libsvm_is_an_array(read):
    data = read("+1 1:0.7 2:1\n-1 1:0.5 2:-1\n")
    assert (data.train.X.tolist(), data.classes) == ([[0.7, 1], [0.5, -1]], ["-1", "1"])


@given(st.lists(st.tuples(*[st.sampled_from([0, 0, 1, -2.5])] * 3), max_size=6), st.booleans())
def test_what_scikit_learn_writes_as_libsvm_comes_back(read, rows, zero_based):
    X = np.array([*rows, (1, 0, 0), (0, 0, 1)])
    dump_svmlight_file(X, np.arange(len(X)) % 2, stream := io.BytesIO(), zero_based=zero_based)
    assert read(stream.getvalue()).train.X.tolist() == X.tolist()


def saved_by(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def zipped(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("train.csv", "x,y\n1,a\n")


FRAME = pd.DataFrame({"x": [1.5, 2.5], "y": ["a", "b"]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bz2.compress(b"1,a\n"), "a bzip2 file.*Unpack"),
        (lzma.compress(b"1,a\n"), "an xz file.*Unpack"),
        (saved_by(zipped), "a ZIP archive.*Unpack"),
        (saved_by(FRAME.to_feather), "Feather file.*CSV or Parquet"),
        (saved_by(FRAME.to_stata), "a Stata file"),
        (pickle.dumps(FRAME), "a Python pickle"),
        (FRAME.to_html(), "XML or HTML"),
        *(
            (FRAME.to_json(orient=orient, indent=indent), "JSON, but not JSON Lines")
            for orient in ["records", "columns", "split", "values"]
            for indent in [0, 2]
        ),
        ('{"x": 1}\n{"x": 2', "as JSON Lines"),
        ("# Animals\n" + JSON_LINES, "as JSON Lines"),
        (ARFF + "1, silk, 甲\n", "as ARFF.*silk"),
        ("1 1:0.5\n1 2:x\n", "as LIBSVM"),
        ("1 1:0.5\n0 2000000000:1\n", "100,000 columns"),
    ],
    ids=range(20),
)
def test_other_formats_are_refused_by_name(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_separator_overrules_the_format(read):
    data = read('{"a":,1,p\n{"b":,2,q\n', Reading(separator=",", header=False), drop=["1"])
    assert data.train.X.tolist() == [[1], [2]]
