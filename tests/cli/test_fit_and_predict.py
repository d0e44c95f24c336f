import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from scipy.special import expit
from scipy.stats import zscore
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import MinMaxScaler

import gknn

ABC = ["a", "b", "c"]


def table(result):
    assert result.status == 0, result.err
    return pyarrow.csv.read_csv(io.BytesIO(result.out.encode())).to_pandas()  # keeps every bit


def test_predictions_shares_and_neighbours_are_scikit_learns(cli, frames, backend, monkeypatch):
    train, test = frames
    monkeypatch.setattr("gknn.tables.text.CHUNK", 500)
    queries = test[["c", "a", "b"]].assign(ID=[f"q{i}" for i in test.index], other="x")
    queries.to_csv("queries.csv", sep=";", decimal=",", index=False)
    cli("fit train.csv -k 3 -o m.gknn")
    got = table(cli(f"predict m.gknn queries.csv --proba --neighbors --backend {backend}"))

    scaler = MinMaxScaler().fit(train[ABC])
    oracle = KNeighborsClassifier(3).fit(scaler.transform(train[ABC]), train.kind)
    Q = scaler.transform(test[ABC])
    distances, rows = oracle.kneighbors(Q)
    assert list(got)[:5] == ["ID", "prediction", "proba_ant", "proba_bee", "proba_cat"]
    assert got.ID.tolist() == queries.ID.tolist()
    assert got.prediction.tolist() == oracle.predict(Q).tolist()
    assert np.allclose(got.filter(like="proba"), oracle.predict_proba(Q))
    assert np.array_equal(got.filter(like="neighbor"), rows + 2)  # the header is row 1
    assert np.allclose(got.filter(like="distance"), distances)


@pytest.mark.parametrize("scale", ["zscore", "sigmoid"])
def test_one_hot_columns_stay_0_and_1(cli, frames, scale):
    train = frames[0].assign(coat=["wool"] * 3 + ["fur"] * 197)
    train.to_csv("train.csv", index=False)
    scores = zscore(train[ABC].to_numpy())
    X = np.c_[expit(scores) if scale == "sigmoid" else scores, pd.get_dummies(train.coat)]
    cli(f"fit train.csv --label kind --scale {scale} -o m.gknn")
    assert np.array_equal(np.load("m.gknn")["rows"][:, 3:], X[:, 3:])

    oracle = KNeighborsClassifier().fit(X, train.kind)
    got = table(cli("predict m.gknn train.csv --neighbors"))
    assert np.allclose(got.filter(like="distance"), oracle.kneighbors(X)[0])
    model = gknn.load("m.gknn")
    assert model.predict(model.columns_.transform(train)).tolist() == oracle.predict(X).tolist()
    tuned = cli(f"tune train.csv --label kind --scale {scale} --max-k 5 --json").json
    assert tuned["scores"][4]["accuracy"] == oracle.score(None, train.kind)

    rows = model.columns_.transform(train)
    model.partial_fit(rows, train.kind)  # copies, which leave each mean and deviation as it was
    assert np.allclose(model.export_state()["rows"], np.r_[X, X])


def test_a_saved_model_keeps_its_own_features_and_scaling(cli):
    # Never write this file again. It takes doc_id as a feature, and z-scores the coats of:
    #   doc_id,mass,coat,kind / 40,0,fur,a / 77,4,fur,b / 51,3,fur,a / 60,8,wool,b
    model = Path(__file__).with_name("version-1-zscore.gknn")
    Path("q.csv").write_text("doc_id,mass,coat\n70,1,fur\n41,6,wool\n")
    lines = cli("predict --neighbors", model, "q.csv").out.split()
    assert lines[1:] == ["b,3,1.1688740796054198", "b,5,1.5671158446766746"]


def test_regression_to_parquet(cli, frames):
    train, test = frames
    cli("fit train.csv --label a --drop kind --regress --scale none -o m.gknn")
    assert cli("predict m.gknn test.csv -o p.parquet --json").json["n_rows"] == 60
    expected = KNeighborsRegressor().fit(train[["b", "c"]], train.a).predict(test[["b", "c"]])
    assert np.allclose(pd.read_parquet("p.parquet").prediction, expected)


@pytest.mark.parametrize(
    "model",
    [
        gknn.KNeighborsClassifier(4, tie_break="nearest", scale="sigmoid"),
        gknn.KNeighborsClassifier(weights="softmax", temperature=0.1, p=1, scale="zscore"),
        gknn.KNeighborsClassifier(class_weight={"bee": 3}, scale="minmax"),
        gknn.KNeighborsClassifier(metric="seuclidean"),
        gknn.KNeighborsClassifierCV(scale="minmax"),
        gknn.RadiusNeighborsClassifier(0.3, outlier_label="ant", scale="minmax"),
        gknn.KNeighborsRegressor(weights="distance", metric="cosine"),
        gknn.RadiusNeighborsRegressor(2, scale="minmax"),
    ],
    ids=range(8),
)
def test_the_command_gives_the_bits_of_a_model_saved_in_python(cli, frames, model):
    train, test = frames
    classifies = hasattr(model, "predict_proba")
    gknn.save(model.fit(train[ABC], train.kind if classifies else train.a**2), "m.gknn")
    test.iloc[:, ::-1].to_csv("test.csv", index=False)
    got = table(cli("predict m.gknn test.csv" + " --proba" * classifies))
    assert got.prediction.tolist() == model.predict(test[ABC]).tolist()
    if classifies:
        assert np.array_equal(got.filter(like="proba"), model.predict_proba(test[ABC]))


@pytest.mark.filterwarnings("error")
def test_python_gives_the_answers_of_a_model_from_the_command(cli, frames):
    for name, frame in zip(["train.csv", "test.csv"], frames, strict=True):
        frame = frame.assign(
            c=np.where(frame.c > 0, "up", "down"), a=frame.a.where(frame.a < 2, -9)
        )
        frame.assign(kind=frame.kind.map({"ant": 10, "bee": 2, "cat": 3})).to_csv(name, index=False)
    cli("fit train.csv -k 4 --missing -9 -o m.gknn")
    expected = cli("predict m.gknn test.csv --neighbors")
    model = gknn.load("m.gknn")
    labels = model.predict(model.columns_.transform(pd.read_csv("test.csv")))
    assert labels.tolist() == table(expected).prediction.astype(str).tolist()
    assert "Filled empty cells" in expected.err
    gknn.save(model, "again.gknn")
    assert cli("predict again.gknn test.csv --neighbors") == expected


def test_labels_and_ids_come_back_as_typed(cli):
    labels = ["007", "7", "-1", "+1", "=1+1", "好瓜"]
    rows = [f"00{i},{i * i},{label}" for i, label in enumerate(labels)]
    Path("t.csv").write_bytes("\n".join(["id,x,y", *rows]).encode())
    cli("fit t.csv -k 1 -o m.gknn")
    lines = cli("predict m.gknn t.csv").out.splitlines()
    assert lines == [
        "id,prediction",
        "000,007",
        "001,7",
        "002,-1",
        "003,+1",
        "004,'=1+1",
        "005,好瓜",
    ]
    cli("predict m.gknn t.csv -o p.parquet")
    assert pd.read_parquet("p.parquet").prediction.tolist() == labels


def test_arrays_are_not_scaled_and_stay_small(cli):
    rng = np.random.default_rng(0)
    X, y = rng.integers(256, size=(90, 4, 5), dtype=np.uint8), rng.integers(3, size=90)
    np.savez("train.npz", X=X[:60], y=y[:60])
    np.save("queries.npy", X[60:])
    cli("fit train.npz -o m.gknn")
    rows = X.reshape(90, 20)
    expected = KNeighborsClassifier().fit(rows[:60], y[:60]).predict(rows[60:])
    assert table(cli("predict m.gknn queries.npy")).prediction.tolist() == expected.tolist()
    assert np.load("m.gknn")["rows"].dtype == np.uint8


@pytest.mark.parametrize("last_row", ["1,2,oops,ant", "1,2", "1,inf,3,ant"])
def test_a_bad_last_row_leaves_the_earlier_output(cli, frames, monkeypatch, last_row):
    monkeypatch.setattr("gknn.tables.text.CHUNK", 500)
    cli("fit train.csv -o m.gknn")
    Path("test.csv").write_text(Path("test.csv").read_text() + last_row)
    Path("p.csv").write_text("earlier")
    result = cli("predict m.gknn test.csv -o p.csv")
    assert (result.status, Path("p.csv").read_text()) == (1, "earlier")
    assert "row 62" in result.err
    assert sorted(os.listdir()) == ["m.gknn", "p.csv", "test.csv", "train.csv"]


@pytest.mark.parametrize(
    "command",
    [
        "fit train.csv -o ./train.csv",
        "fit train.csv -o link.png",
        "plot train.csv -o link.png",
        "tune train.csv --plot link.png",
        "predict m.gknn train.csv -o train.csv",
        "predict m.gknn train.csv -o m.gknn",
    ],
)
def test_no_command_overwrites_its_input(cli, frames, command):
    cli("fit train.csv -o m.gknn")
    Path("link.png").symlink_to("train.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is an input" in cli(command).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("cell", "option", "expected"),
    [
        ("1,234", "", "low"),
        ("1.25", "", "low"),
        ("1.234", "--decimal ,", "high"),
        ("1.234", "", ""),
    ],
)
def test_queries_are_read_knowing_the_training_files_decimal_mark(cli, cell, option, expected):
    Path("train.csv").write_text("a;b;kind\n1,5;1;low\n2,5;1;low\n1.234,5;1;high\n1.300,5;1;high\n")
    Path("queries.csv").write_text(f"a;b\n{cell};1\n")
    cli("fit train.csv -k 1 -o m.gknn")
    result = cli(f"predict m.gknn queries.csv {option}")
    assert result.out.split()[1:] == expected.split()
    assert ("--decimal" in result.err) == (not expected)


def test_the_code_na_is_a_class_and_a_category_from_fit_to_predict(cli, tmp_path):
    (tmp_path / "t.csv").write_text("from,to\n" + "NA,EU\nEU,AS\nAS,NA\nEU,AS\n" * 3)
    (tmp_path / "q.csv").write_text("from,to\nAS,NA\nNA,EU\n")
    cli("fit t.csv -k 1 -o m.gknn")
    assert cli("predict m.gknn q.csv") == (0, "prediction\nNA\nEU\n", "")
    scored = cli("evaluate t.csv -k 1 --test q.csv --json").json
    assert (scored["n_test"], scored["accuracy"]) == (2, 1)


def test_na_in_the_labels_of_an_array(cli, tmp_path):
    np.save("x.npy", np.arange(12.0).reshape(6, 2))
    (tmp_path / "y.txt").write_text("NA\nEU\nAS\n" * 2)
    command = "fit x.npy --labels y.txt -k 1 -o m.gknn --json"
    assert cli(command).json["classes"] == ["AS", "EU", "NA"]
    assert cli(f"{command} --missing NA").json["classes"] == ["AS", "EU"]
