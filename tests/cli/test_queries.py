import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture
def predict(cli):
    """Fit one neighbour to a table, and put a file or some text to it."""

    def predict(queries, options="", train="a,b,y\n0,1,low\n4,2,mid\n10,3,high\n"):
        if not Path("m.gknn").exists():
            Path("train.csv").write_bytes(train.encode() if isinstance(train, str) else train)
            assert cli("fit train.csv -k 1 -o m.gknn").status == 0
        if not isinstance(queries, Path):
            Path("q.csv").write_bytes(queries.encode() if isinstance(queries, str) else queries)
        return cli(f"predict m.gknn {queries if isinstance(queries, Path) else 'q.csv'} {options}")

    return predict


@pytest.mark.parametrize(
    ("queries", "expected"),
    [
        ("a,b\n0,1\n,\n10,3\n", "low mid high"),
        ("a,b\n,\n0,1\n", "mid low"),
        ("a\tb\n0\t1\n\t\n10\t3\n", "low mid high"),
        ("a,b\n\n0,1\n\n  \n10,3\n,\n,\n", "low high"),
        ("a,b\n0,1\n4,2\n10,3\n,\nTotal,6\n", "low mid high"),
    ],
)
def test_every_record_up_to_the_last_has_its_line(predict, queries, expected):
    assert predict(queries).out.split()[1:] == expected.split()


def test_empty_records_that_get_no_line_are_counted(predict):
    assert "Skipped 1 row above the table" in predict(",\n0,1\n10,3\n").err
    assert "Left out 2 empty rows at the end" in predict("a,b\n0,1\n,\n,\n").err
    assert predict("a,b\n0,1\n,\n", "--proba --neighbors -o p.parquet --json").json["n_rows"] == 1
    assert predict("\na,b\n0,1\n\n").err == ""


@pytest.mark.parametrize(
    ("queries", "expected"),
    [
        ('a\n0\n""\n10\n', "low mid high"),
        ("a\n0\n\n10\n", "low mid high"),
        ("a\r\r\n0\r\r\n10\r\r\n", "low high"),
    ],
)
def test_a_gap_in_a_single_column_has_its_line(predict, queries, expected):
    result = predict(queries, train="a,y\n0,low\n4,mid\n10,high\n")
    assert result.out.split()[1:] == expected.split()


@given(st.lists(st.sampled_from(["low", "mid", "high"]), max_size=30))
def test_missing_rows_keep_their_place_across_batches(predict, monkeypatch, labels):
    monkeypatch.setattr("gknn.tables.text.CHUNK", 12)
    labels = ["low", "high", *labels, "low"]
    rows = [{"low": (0, 1), "mid": (None, None), "high": (10, 3)}[label] for label in labels]
    queries = pd.DataFrame(rows, columns=["a", "b"]).to_csv(index=False)
    assert predict(queries).out.split()[1:] == labels


def test_a_missing_row_has_its_line_in_every_format(predict):
    frame = pd.DataFrame({"a": [0, None, 10], "b": [1, None, 3]})
    frame.to_excel("q.xlsx", index=False)
    frame.to_parquet("q.parquet")
    frame.to_json("q.jsonl", orient="records", lines=True)
    for path in Path().glob("q.*"):
        assert predict(path).out == "prediction\nlow\nmid\nhigh\n"


def test_no_queries_give_a_header_alone(predict):
    np.save("none.npy", np.zeros((0, 2)))
    pd.DataFrame({"a": [], "b": []}).to_parquet("none.parquet")
    pd.DataFrame(columns=["a", "b"]).to_excel("none.xlsx", index=False)
    for queries in ["a,b\n", "a,b\n,\n", "", "\n", *Path().glob("none.*")]:
        assert predict(queries)[:2] == (0, "prediction\n")
    options = "--proba --neighbors"
    header = predict("id,a,b\n7,0,1\n", options).out.splitlines()[0]
    assert predict("id,a,b\n", options).out == header + "\n"
    assert predict("id,a,b\n", "-o p.parquet --json").json["n_rows"] == 0
    assert list(pd.read_parquet("p.parquet")) == ["id", "prediction"]
    assert "lacks the column b" in predict("a,c\n").err


def test_one_row_of_words_does_not_pass_for_an_empty_batch(predict):
    result = predict("sun,hot\n", train="sun,hot,yes\nrain,hot,no\nsun,cold,yes\n" * 2)
    assert (result.status, "--no-header" in result.err) == (1, True)
    assert predict("sun,hot\n", "--no-header").out == "prediction\nyes\n"


def test_apostrophes_are_counted_and_can_be_left_off(predict):
    queries = "id,a\n-x7Qk,0\nb,9\n-5,1\n"
    result = predict(queries, train="a,y\n0,-ve\n9,+ve\n20,=unused\n")
    assert result.out == "id,prediction\n'-x7Qk,'-ve\nb,'+ve\n-5,'-ve\n"
    assert "apostrophe before 4 cells" in result.err
    assert "before 4 cells" in predict(queries, "-o p.csv.gz --json").json["notes"][0]
    plain = "id,prediction\n-x7Qk,-ve\nb,+ve\n-5,-ve\n"
    assert predict(queries, "--plain") == (0, plain, "")
    assert predict(queries, "--plain -o p.csv --json").json["notes"] == []
    assert Path("p.csv").read_text() == plain


def test_a_uuid_is_copied_as_text(predict):
    key = uuid.UUID(int=2**127 + 5)
    table = pa.table({"id": pa.array([key.bytes], pa.uuid()), "a": [0], "b": [1]})
    pyarrow.parquet.write_table(table, "q.parquet")
    assert predict(Path("q.parquet")).out == f"id,prediction\n{key},low\n"


def test_queries_are_read_in_the_encoding_of_the_training_file(predict):
    train = "x,город,y\n" + "1,Москва,a\n1,Казань,b\n1,Уфа,c\n1,Уфа,c\n1,Омск,a\n"
    queries = "1,Уфа\n"
    for encoding in ["cp1251", "utf-8"]:
        result = predict(queries.encode(encoding), train=train.encode("cp1251"))
        assert result.out == "prediction\nc\n"


def test_libsvm_queries_are_matched_by_index(predict):
    result = predict("0 1:5\n0 1:1\n", train="1 0:9 1:5\n2 1:5\n3 2:1\n")
    assert result.out.split()[1:] == ["2", "3"]
    Path("m.gknn").unlink()
    assert "the training file must be one too" in predict("0 1:5 2:1\n").err


def test_a_last_row_called_total_can_be_kept(predict):
    queries = "firm,a,b\nShell,0,1\nEsso,4,2\nTotal,10,3\n"
    assert "row 4 (see --keep-totals)" in predict(queries).err
    assert predict(queries, "--keep-totals").out.split()[1:] == ["low", "mid", "high"]


def test_labels_do_not_shift_the_features_of_rows_that_lack_the_id(predict):
    train = "1,0.5,0\n2,0.5,0\n3,9.5,1\n4,9.5,1\n"
    assert "where the training file had its id" in predict("9.5,1\n", train=train).err
    assert predict("7,9.5\n").out == "id,prediction\n7,1\n"
    assert predict("7.5,9.5\n", "--id 1").out == "id,prediction\n7.5,1\n"


def test_a_json_id_that_is_rounded_is_reported(predict):
    assert "Rounded the numbers in id" in predict(f'{{"id": {2**64 - 1}, "a": 0, "b": 1}}').err
    exact = predict(f'{{"id": {2**63 - 1}, "a": 0.5, "b": 1}}')
    assert exact == (0, f"id,prediction\n{2**63 - 1},low\n", "")
