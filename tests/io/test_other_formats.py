import datetime
import gzip
import struct

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gknn.io import arrays
from gknn.io.readers import read_table
from gknn.io.table import Reading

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
    np.save(tmp_path / "rows.npy", rows)
    (tmp_path / "bare.txt").write_text("\n".join(words))
    (tmp_path / "named.txt").write_text("\n".join(["kind", *words]))
    for data in [
        read(tmp_path / "last.npy"),
        read(tmp_path / "beside.npz"),
        read(tmp_path / "rows.npy", labels=tmp_path / "bare.txt"),
        read(tmp_path / "rows.npy", labels=tmp_path / "named.txt"),
    ]:
        assert data.train.X.tolist() == rows.tolist()
        assert [int(data.classes[code].split()[-1]) for code in data.train.y] == LABELS.tolist()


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


def test_a_workbook_keeps_every_digit(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Weights")
    day = datetime.date(2024, 1, 31)
    for row in [
        ["Weighed in January"],
        [],
        [None, "day", "mass", "typed", "kind"],
        [None, day, 0.1234567890123, "1,5", "007"],
        [],
        [None, day, 1e-12, "2,25", 7],
        [None, day, 1.234, 3, "007"],
    ]:
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    for data in [read(path), read(tmp_path / "book.xlsx:Weights")]:
        assert data.train.X.tolist() == [[0.1234567890123, 1.5], [1e-12, 2.25], [1.234, 3]]
        assert (data.classes, data.train.rows.tolist()) == (["007", "7"], [4, 6, 7])
    with pytest.raises(ValueError, match="the sheets are Sheet, Weights"):
        read(tmp_path / "book.xlsx:Heights")
    with pytest.raises(ValueError, match="damaged"):
        read(path.read_bytes()[:-40])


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
