import numpy as np
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, minmax_scale

ABC = ["a", "b", "c"]


@pytest.mark.parametrize(
    ("options", "scaler", "parameters"),
    [
        ("", MinMaxScaler(), {}),
        ("-k 4 --scale none", None, {"n_neighbors": 4}),
        ("--scale zscore --weights distance", StandardScaler(), {"weights": "distance"}),
        ("--metric Manhattan", MinMaxScaler(), {"metric": "manhattan"}),
        ("--metric cosine", None, {"metric": "cosine"}),
        ("--metric canberra", None, {"metric": "canberra"}),
        ("--metric cosine --scale minmax", MinMaxScaler(), {"metric": "cosine"}),
    ],
)
def test_evaluate_agrees_with_scikit_learn(cli, frames, backend, options, scaler, parameters):
    train, test = frames
    oracle = make_pipeline(scaler, KNeighborsClassifier(**parameters)).fit(train[ABC], train.kind)
    predicted, shares = oracle.predict(test[ABC]), np.sort(oracle.predict_proba(test[ABC]))
    got = cli(f"evaluate train.csv --test test.csv --json --backend {backend} {options}").json
    assert got["accuracy"] == metrics.accuracy_score(test.kind, predicted)
    assert got["confusion"] == metrics.confusion_matrix(test.kind, predicted).tolist()
    assert got["ties"] == (shares[:, -1] == shares[:, -2]).sum()
    assert [got[key] for key in ("n_train", "n_test", "n_features")] == [200, 60, 3]
    assert got["backend"] == backend
    assert got["screen"]


def test_regression_is_scored_as_scikit_learn_scores_it(cli, frames):
    train, test = frames
    oracle = make_pipeline(MinMaxScaler(), KNeighborsRegressor()).fit(train[["b", "c"]], train.a)
    predicted = oracle.predict(test[["b", "c"]])
    got = cli("evaluate train.csv --test test.csv --label a --drop kind --regress --json").json
    assert got["r2"] == pytest.approx(metrics.r2_score(test.a, predicted))
    assert got["mae"] == pytest.approx(metrics.mean_absolute_error(test.a, predicted))


def test_the_split_follows_its_seed_and_size(cli, frames):
    def confusion(options):
        return cli(f"evaluate train.csv --json {options}").json["confusion"]

    assert confusion("") == confusion("--seed 0") != confusion("--seed 1")
    assert np.sum(confusion("")) == 20
    assert np.sum(confusion("--test-size 25%")) == 50


def test_the_report_says_what_was_read_and_keeps_control_codes_out(cli, tmp_path):
    rows = [f"{i},2024-01-0{i % 9 + 1},{'?' if i == 3 else i % 4},{'pq'[i % 2]}" for i in range(20)]
    labels = ["\x1b[2Jred", "好"] * 9 + ["好", ""]
    lines = ["id,day,x,coat,y", *map(",".join, zip(rows, labels, strict=True))]
    (tmp_path / "t.csv").write_bytes("\n".join(lines).encode())
    out = cli("evaluate t.csv").out
    for fact in [
        "19 rows: 17 to train on and 2 to test",
        r"y, 2 classes: \x1b[2Jred (9), 好 (10)",
        "2: x, coat",
        "1 row without a label",
        "Left out id",
        "day (dates)",
        "categories of coat (2)",
        "1 in x",
    ]:
        assert fact in out
    assert "\x1b" not in out


def test_a_test_label_that_training_lacks_counts_as_wrong(cli, frames):
    frames[1].assign(kind="dog").to_csv("test.csv", index=False)
    got = cli("evaluate train.csv --test test.csv --json").json
    assert (got["accuracy"], got["classes"][-1], sum(got["confusion"][-1])) == (0, "dog", 60)


def test_many_classes_get_a_list_of_mistakes(cli, tmp_path):
    (tmp_path / "t.csv").write_text("".join(f"{i * 7 % 11},c{i % 40}\n" for i in range(200)))
    out = cli("evaluate t.csv").out
    assert "The commonest mistakes" in out
    assert len(out.splitlines()) < 25


def test_tune_is_leave_one_out(cli, frames):
    train, _ = frames
    X, y = minmax_scale(train[ABC]), train.kind
    scores = [np.mean(KNeighborsClassifier(k).fit(X, y).predict(None) == y) for k in range(1, 13)]
    got = cli("tune train.csv --max-k 12 --json").json
    assert [row["accuracy"] for row in got["scores"]] == scores
    assert got["k"] == np.argmax(scores) + 1
    marked = [line for line in cli("tune train.csv --max-k 12").out.splitlines() if "<-" in line]
    assert [line.split()[0] for line in marked] == [str(got["k"])]


def test_tune_for_regression(cli, frames):
    X, y = minmax_scale(frames[0][["b", "c"]]), frames[0].a
    models = [KNeighborsRegressor(k, weights="distance").fit(X, y) for k in range(1, 7)]
    options = "--label a --drop kind --regress --weights distance --max-k 6 --json"
    got = cli(f"tune train.csv {options}").json["scores"]
    assert [row["r2"] for row in got] == pytest.approx([m.score(None, y) for m in models])


def test_k_auto_sees_only_the_training_rows(cli, frames):
    best = cli("tune train.csv --json").json["k"]
    assert cli("fit train.csv -k auto -o m.gknn --json").json["k"] == best
    frames[1].assign(kind="ant", b=1e9).to_csv("test.csv", index=False)
    assert cli("evaluate train.csv --test test.csv -k auto --json").json["k"] == best


@pytest.mark.parametrize(
    ("name", "options", "n_rows", "n_features"),
    [
        ("as-saved/AirQualityUCI.csv", "--regress", 9357, 12),
        ("as-saved/AirQualityUCI.csv", "--regress --label CO(GT) --missing -200", 7674, 12),
        ("as-saved/breast-cancer-kaggle-data.csv", "--label diagnosis", 569, 30),
        ("as-saved/breast-cancer-wisconsin.data", "--drop 1", 699, 9),
        ("as-saved/iris.data", "", 150, 4),
        ("as-saved/seeds_dataset.txt", "", 210, 7),
        ("as-saved/watermelon3-gbk.csv", "", 17, 8),
        ("as-saved/watermelon3-utf8-bom.csv", "", 17, 8),
        ("as-saved/watermelon3-utf8.csv", "", 17, 8),
        ("as-saved/winequality-red.csv", "", 1599, 11),
        ("dating/datingTestSet.txt", "", 1000, 3),
        ("dating/datingTestSet2.txt", "", 1000, 3),
        ("uci/covertype-train.csv", "--test-size 0.01", 15120, 54),
        ("uci/letter-recognition.data", "--label 1 --test-size 0.01", 20000, 16),
        ("uci/optdigits.tra", "", 3823, 64),
        ("uci/optdigits.tes", "", 1797, 64),
    ],
)
def test_real_files_evaluate(cli, data, name, options, n_rows, n_features):
    got = cli(f"evaluate --json {options} --", data / name).json
    assert (got["n_train"] + got["n_test"], got["n_features"]) == (n_rows, n_features)


def test_published_accuracies(cli, data):
    files = data / "uci/optdigits.tra", "--test", data / "uci/optdigits.tes"
    for k, published in [(1, 98.00), (2, 97.38), (4, 97.61)]:
        got = cli(f"evaluate --json --scale none -k {k}", *files).json
        assert round(100 * got["accuracy"], 2) == published
    assert cli("evaluate --json", data / "dating/datingTestSet.txt").json["accuracy"] > 0.9


def test_label_picks_the_column_of_the_test_labels_too(cli, frames):
    frames[0][["a", "b"]].to_csv("x.csv", index=False)
    frames[0][["kind", "c"]].to_csv("y.csv", index=False)
    options = "--labels y.csv --label kind --test x.csv --test-labels y.csv -k 1 --json"
    assert cli(f"evaluate x.csv {options}").json["accuracy"] == 1
