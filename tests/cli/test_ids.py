import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

IDS = [40211, 77390, 51008, 60952]
FRAME = pd.DataFrame({"x": [1, 2, 8, 9], "y": list("aabb")})
ANSWERS = "40211,a\n77390,a\n51008,b\n60952,b\n"


def features(cli, options=""):
    return cli(f"fit t.csv -k 1 -o m.gknn --json {options}").json["features"]


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize(
    "name", ["User ID", "OrderId", "doc_id", "RowNumber", "customerid", "S.No.", "id_cliente"]
)
def test_an_id_by_any_usual_name_is_no_feature_and_is_copied(cli, name, place):
    frame = FRAME.copy()
    frame.insert(place, name, IDS)
    frame.to_csv("t.csv", index=False)
    frame[["x", name]][:1].to_csv("q.csv", index=False)
    assert features(cli) == ["x"]
    assert cli("predict m.gknn t.csv").out == f"{name},prediction\n{ANSWERS}"
    assert cli("predict m.gknn q.csv").out == f"{name},prediction\n40211,a\n"


@pytest.mark.parametrize("ids", [IDS, range(10, 50, 10), list("pqrs")])
def test_a_named_pandas_index_is_the_id(cli, ids):
    FRAME.set_axis(pd.Index(ids, name="patient")).to_parquet("t.csv")
    assert features(cli) == ["x"]
    lines = [f"{each},{label}" for each, label in zip(ids, FRAME.y, strict=True)]
    assert cli("predict m.gknn t.csv").out.split() == ["patient,prediction", *lines]


def test_options_overrule_the_guess(cli):
    FRAME.assign(ref=IDS, tag_id=[4, 9, 2, 7]).to_csv("t.csv", index=False)
    assert features(cli, "--label y --keep tag_id") == ["x", "ref", "tag_id"]
    assert cli("predict m.gknn t.csv").out.split()[0] == "prediction"
    assert cli("predict m.gknn t.csv --id ref").out == f"ref,prediction\n{ANSWERS}"
    assert features(cli, "--id ref") == ["x"]
    assert cli("predict m.gknn t.csv").out == f"ref,prediction\n{ANSWERS}"
    assert "both the label and the id" in cli("evaluate t.csv --id y --label y").err


RISING = np.cumsum(np.tile([1, 1, 2], 10))
SHUFFLED = np.random.default_rng(0).permutation(30) + 500


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        (None, [1, 2, 4, 5, 7], True),
        (None, RISING, True),
        (None, SHUFFLED, True),
        ("Patient", RISING - RISING // 4, True),
        ("file", [f"{'o' * i}.png" for i in range(30)], True),
        ("X1", [f"FD{letter}15" for letter in "ABCDEFGHIJKLMNOPQRSTA"], True),
        ("patient_id", SHUFFLED // 2, True),
        (None, RISING // 2, False),
        (None, RISING + 0.5, False),
        (None, RISING**2, False),
        (None, range(10, 3000, 10), False),
        (None, range(1990, 2020), False),
        ("day", range(1, 31), False),
        ("amount paid", RISING**2, False),
        ("pipe ID", RISING / 4, False),
        ("lines of code", RISING**2, False),
        ("number of rooms", RISING**2, False),
    ],
)
def test_a_first_column_is_an_id_or_a_measurement(cli, name, values, is_id):
    frame = pd.DataFrame({name: values})
    frame.assign(v=frame.index % 3, y=frame.index < 3).to_csv(
        "t.csv", index=False, header=bool(name)
    )
    assert len(features(cli)) == 2 - is_id
    first = [line.split(",")[0] for line in cli("predict m.gknn t.csv").out.splitlines()[1:]]
    assert (first == list(map(str, values))) == is_id


def test_a_code_that_repeats_is_a_category_or_the_label(cli):
    frame = pd.DataFrame(
        {"store_id": [7, 30, 7, 12] * 3, "x": range(12), "class_id": [1, 2, 2] * 4}
    )
    frame.to_csv("t.csv", index=False)
    for options, n_encoded in [("", 4), ("--keep store_id", 2)]:
        got = cli(f"fit t.csv -o m.gknn --json {options}").json
        assert (got["label"], got["n_encoded"]) == ("class_id", n_encoded)


@pytest.mark.parametrize("name", ["zipcode", "Postcode", "ZIP", "area_code"])
def test_a_postal_code_is_no_amount(cli, name):
    for n_codes, n_encoded in [(3, 4), (150, 1)]:
        rows = np.arange(300)
        frame = pd.DataFrame({"x": rows / 7, name: 98000 + rows % n_codes, "y": rows % 2})
        frame.to_csv("t.csv", index=False)
        got = cli("fit t.csv -o m.gknn --json").json
        assert got["n_encoded"] == n_encoded
    assert got["notes"] == [f"Left out {name} (too many codes)."]


def test_an_id_that_is_unique_only_within_a_country_is_copied(cli):
    ids = [f"uniqueid_{i}" for i in range(120)] * 2
    frame = pd.DataFrame({"country": ["Kenya"] * 120 + ["Rwanda"] * 120, "uniqueid": ids})
    frame.assign(y=frame.index % 2).to_csv("t.csv", index=False)
    assert features(cli) == ["country"]
    lines = cli("predict m.gknn t.csv").out.split()
    assert [line.split(",")[0] for line in lines] == ["uniqueid", *ids]


@pytest.mark.parametrize("label", ["Survived", "Fare"])
def test_a_competitions_files_give_a_careful_scripts_predictions(cli, label):
    rng = np.random.default_rng(0)
    n = 240
    frame = pd.DataFrame(
        {
            "PassengerId": np.arange(n) + 1,
            label: rng.integers(2, size=n) if label == "Survived" else rng.lognormal(size=n),
            "Name": [f"Smith, Mr. {'o' * i}" for i in range(n)],
            "Age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(40, 9, n)),
            "Height": rng.normal(170, 9, n),
            "Children": rng.choice(["0", "1", "2", "3+"], n),
            "Ticket": [f"{'PC ' * (i % 4 == 0)}{17000 + 3 * i}" for i in range(n)],
            "Port": pd.Series(rng.choice(["S", "S", "C", "Q"], n)).where(rng.random(n) > 0.05),
        }
    )
    train, test = frame[:200], frame[200:].drop(columns=label)
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    assert cli(f"fit train.csv --label {label} -o m.gknn").status == 0
    assert cli("predict m.gknn test.csv -o p.csv").status == 0

    numbers = make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler())
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer((numbers, ["Age", "Height"]), (words, ["Children", "Port"]))
    model = KNeighborsClassifier() if label == "Survived" else KNeighborsRegressor()
    oracle = make_pipeline(columns, model).fit(train.drop(columns=label), train[label])
    got = pd.read_csv("p.csv")
    assert list(got) == ["PassengerId", "prediction"]
    assert got.PassengerId.tolist() == test.PassengerId.tolist()
    assert np.allclose(got.prediction, oracle.predict(test))
