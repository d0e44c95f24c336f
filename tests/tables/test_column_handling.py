from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gknn.tables.cells import as_numbers
from gknn.tables.queries import reading_for
from gknn.tables.readers import read_table
from gknn.tables.table import Reading


def with_column(name, values):
    rows = [f'{i * i},"{value}",{"ab"[i % 2]}' for i, value in enumerate(values)]
    return "\n".join([f"x,{name},kind", *rows])


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_numbers_in_any_locale(cents, marks):
    typed = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    values, strays = as_numbers(pa.array([*typed, "?", "many"]), None)
    assert values[:-2].tolist() == [n / 100 for n in cents]
    assert np.isnan(values[-2:]).all()
    assert strays.tolist() == [False] * (len(cents) + 1) + [True]


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y-%m",
     "%Y-%m-%dT%H:%M:%SZ", "%Y年%m月%d日", "%H:%M", "%H.%M.%S", "%Y%m%d"],
)  # fmt: skip
def test_dates_are_left_out(read, spelling):
    days = [day.strftime(spelling) for day in pd.date_range("2024-01-05", periods=3, freq="999h")]
    data = read(with_column("Date", days * 3))
    assert (data.columns.encoded_names, data.notes) == (["x"], ["Left out Date (dates)."])


def test_free_text_is_left_out_unless_it_is_called_a_category(read):
    text = with_column("name", [f"Ann the {'very ' * i}tall" for i in range(12)])
    assert read(text).notes == ["Left out name (free text)."]
    assert read(text, category=["NAME"]).train.X.shape == (12, 13)
    with pytest.raises(ValueError, match="2,001 categories, and the limit is 2,000"):
        read(with_column("name", range(2001)), category=["name"])


@pytest.mark.parametrize(
    "values", [[1, 2, 1, "two"], [1.5, 1.5, 1.5, "-"], ["1 kg", "2 kg", "3 kg", "few"]]
)
def test_a_stray_word_is_an_error_that_names_its_cell(read, values):
    with pytest.raises(ValueError, match=rf"row 5, column 2 \(n\): '{values[3]}' is not a number"):
        read(with_column("n", values))


def test_only_training_rows_decide_the_fill_and_the_categories(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=40), "c": rng.choice(["p", "q"], 40), "y": [0, 1] * 20}
    )
    held_out = read(frame.to_csv(index=False), hold_out=(0.5, 3)).test.row_numbers - 2
    frame.loc[held_out, ["x", "c"]] = [1e6, "new"]
    frame.loc[held_out[0], ["x", "c"]] = [np.nan, "?"]
    data = read(frame.to_csv(index=False), hold_out=(0.5, 3))
    train = frame.drop(held_out)
    assert np.array_equal(data.train.X, pd.get_dummies(train[["x", "c"]], dtype=float))
    commonest = train.c.mode()[0]
    assert data.test.X[0].tolist() == [train.x.median(), commonest == "p", commonest == "q"]
    assert data.test.X[1].tolist() == [1e6, 0, 0]
    assert "1 in x, 1 in c" in data.notes[-2]
    assert "19 in c" in data.notes[-1]


def test_a_marker_for_missing_values(read):
    text = "x;y\n-200;a\n1,5;b\n-200,0;a\n2,5;b\n-200;a\n"
    assert read(text).notes == ["If -200 marks a missing value, pass --missing -200."]
    data = read(text + "none;b\n", missing=["-200", "none"])
    assert data.train.X.ravel().tolist() == [2, 1.5, 2, 2.5, 2, 2]


def test_rows_without_a_label_are_left_out_and_counted(read):
    data = read("x,y\n5,a\noops,\n3,NA\n7,b\n")
    assert (data.train.X.tolist(), data.train.row_numbers.tolist()) == ([[5], [7]], [2, 5])
    assert data.notes == [
        "Read NA in y as missing. If it is not, pass --not-missing NA.",
        "Left out 2 rows without a label.",
    ]


@pytest.mark.parametrize(
    ("words", "choices", "kept", "advice"),
    [
        ("NA EU AS", {}, "AS EU NA", "--missing NA."),
        ("NA EU AS other", {}, "AS EU NA other", "--missing NA."),
        ("NA EU AS", {"missing": ["NA"]}, "AS EU", None),
        ("NA TA TA TA Gd Fa", {}, "Fa Gd TA", "--not-missing NA."),
        ("NA EMEA APAC", {}, "APAC EMEA", "--not-missing NA."),
        ("NA EMEA APAC", {"not_missing": ["NA"]}, "APAC EMEA NA", None),
        ("null EU AS", {"not_missing": ["null"]}, "AS EU null", None),
        ("NA 1 2", {}, "1 2", None),
        ("? EU AS", {}, "AS EU", None),
    ],
)
def test_when_na_is_a_word(read, words, choices, kept, advice):
    text = with_column("region", words.split() * 3)
    as_label = read(text, label="region", **choices)
    as_feature = read(text, category=["region"], **choices)
    assert as_label.classes == as_feature.columns.features[1].categories == kept.split()
    assert len(as_label.train.y) == 3 * sum(word in kept.split() for word in words.split())
    for data in (as_label, as_feature):
        given = [note.partition(" pass ")[2] for note in data.notes if " pass " in note]
        assert given == ([advice] if advice else [])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["007", "7", "-1", "+1", "10", "1"], ["-1", "+1", "1", "007", "7", "10"]),
        (["Yes", "yes", "Yes", "YES.", "no", "No", "no"], ["Yes", "no"]),
        (["1", "1.0", "1", "1.00e+00", "2"], ["1", "2"]),
        (["AA", "Aa", "aa", "a", "A"], ["A", "AA", "Aa", "a", "aa"]),
        (["thé", "the\u0301", "thé", "a  b", "a b", "a b"], ["a b", "thé"]),
    ],
)
def test_labels_keep_their_commonest_spelling(read, labels, classes):
    assert read(with_column("y", labels), label="y").classes == classes


def test_as_typed_keeps_spellings_apart(read):
    data = read(with_column("y", ["Yes", "yes", "Yes"]), label="y", as_typed=True)
    assert (data.classes, data.train.y.tolist()) == (["Yes", "yes"], [0, 1, 0])


def test_labels_that_are_no_classes_are_refused(read):
    rng = np.random.default_rng(0)
    for values in [rng.normal(size=8), rng.normal(size=500).round(1), rng.poisson(900, 3000)]:
        with pytest.raises(ValueError, match=r"looks continuous.*--label.*--regress"):
            read(with_column("y", values), drop=["kind"])
        assert read(with_column("y", values), label="y", regress=True).train.y.tolist() == list(
            values
        )
    with pytest.raises(ValueError, match="looks like free text"):
        read(with_column("y", [f"Ann {'o' * i}" for i in range(30)]), label="y")
    with pytest.raises(ValueError, match="only one class"):
        read(with_column("y", ["a", "a"]), label="y")
    for values in [np.arange(400) % 100, np.arange(60) % 10 / 2]:
        assert len(read(with_column("y", values), label="y").classes) == len(set(values))
    assert len(read(with_column("y", range(50)), label="y", category=["y"]).classes) == 50


@pytest.mark.parametrize(
    ("text", "names", "label"),
    [
        ("x,ID,y\n5,9,a\n3,4,b\n", ["x"], "y"),
        ("x,y,id\n5,a,9\n3,b,4\n", ["x"], "y"),
        ("Unnamed: 0,x,y\n0,5,a\n1,3,b\n", ["x"], "y"),
        ("1,5,a\n2,3,b\n3,8,a\n4,1,b\n", ["column 2"], "column 3"),
        ("1,5,a\n2,3,b\n3,8,a\n5,1,b\n", ["column 1", "column 2"], "column 3"),
        ("day,x,y\n1,5,a\n2,3,b\n3,8,a\n4,1,b\n", ["day", "x"], "y"),
        ("Label,x,z\n1,5,2\n0,3,4\n", ["x", "z"], "Label"),
        ("x,y,notes\n5,a,\n3,b,\n", ["x"], "y"),
    ],
)
def test_the_id_and_the_label_are_found(read, text, names, label):
    columns = read(text).columns
    assert (columns.encoded_names, columns.label) == (names, label)


def test_columns_are_chosen_by_name_or_number(read):
    text = "a,Body Mass,c,d\n1,2,p,4\n5,6,q,8\n"
    assert read(text, label="3", drop=["body  mass"]).train.X.tolist() == [[1, 4], [5, 8]]
    for choices, message in [
        ({"label": "e"}, "no column 'e'. Give one of a, Body Mass, c, d, or a number from 1 to 4"),
        ({"label": "0"}, "no column '0'"),
        ({"label": "c", "drop": ["3"]}, "both the label and dropped"),
        ({"drop": ["1", "2", "3"]}, "no feature beside the label"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text, **choices)


@pytest.fixture
def query(read, tmp_path):
    columns = read("id,x,y,coat,kind\n1,5,6,fur,a\n2,7,8,wool,b\n3,9,1,fur,a\n").columns

    def query(text):
        (path := tmp_path / "queries.csv").write_text(text)
        table = read_table(str(path), reading_for(columns, Reading()))
        positions, _, row_id = columns.match(table)
        return columns.encode(table, positions, Counter()).tolist(), row_id

    return query


@pytest.mark.parametrize(
    ("text", "row_id"),
    [
        ("COAT;extra;Y ;x\nWool;9;2;1,5\n", None),
        ("Queries\n\ny,x,coat,Id\n2,1.5,wool,007\n", 3),
        ("1.5,2,wool\n", None),
        ("8,1.5,2,wool\n", 0),
        ("8,1.5,2,wool,a\n", 0),
    ],
)
def test_queries_are_matched_by_name_or_else_by_position(query, text, row_id):
    assert query(text) == ([[1.5, 2, 0, 1]], row_id)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,z,coat\n1,2,fur\n", "lacks the column y. It has x, z, coat"),
        ("1,2\n", "has 2 columns, but the model takes 3 features: x, y, coat"),
        ("x,y,coat\n1,big,fur\n", r"row 2, column 2 \(y\): 'big' is not a number"),
    ],
)
def test_queries_that_do_not_match_are_refused(query, text, message):
    with pytest.raises(ValueError, match=message):
        query(text)


def test_an_id_is_never_taken_for_a_feature_of_a_file_with_no_header(read, tmp_path):
    def match(text, **choices):
        columns = read("70,5,6,0\n30,7,8,1\n", **choices).columns
        (path := tmp_path / "queries.csv").write_text(text)
        return columns.match(read_table(str(path), Reading()))

    counting = "".join(f"{i},5,6,0\n" for i in range(4))
    assert match("id,a,b,c\n" + counting) == ([1, 2, 3], None, 0)
    assert match("x,a,b,y\n" + counting) == ([0, 1, 2], 3, None)
    assert match("id,a,b,y\n" + counting, drop=["1"]) == ([1, 2], 3, 0)
    assert match(counting.replace(",0\n", "\n")) == ([0, 1, 2], None, None)
    with pytest.raises(ValueError, match="may be an id or a feature"):
        match(counting)


def test_one_column_never_stands_for_two_features(read, tmp_path):
    columns = read("t,T,y\n5,6,a\n7,8,b\n").columns
    (path := tmp_path / "queries.csv").write_text("t,u\n1,2\n")
    with pytest.raises(ValueError, match="lacks the column T"):
        columns.match(read_table(str(path), Reading()))


def test_an_index_beside_an_id_is_no_feature(read):
    data = read(",id,a,kind\n0,7,1.5,x\n1,9,2.5,y\n2,4,3.5,x\n3,5,4.5,y\n")
    assert data.columns.encoded_names == ["a"]
    assert data.columns.id_position == 1


def test_labels_from_another_file_are_neither_features_nor_out_of_order(read, tmp_path):
    table = "id,a,kind\n1,1.5,x\n2,2.5,y\n3,3.5,x\n4,4.5,y\n"
    labels = tmp_path / "labels.csv"
    labels.write_text("id,kind\n1,x\n2,y\n3,x\n4,y\n")
    assert read(table, labels=labels).columns.encoded_names == ["a"]
    labels.write_text("id,kind\n1,x\n3,x\n2,y\n4,y\n")
    with pytest.raises(ValueError, match=r"row 3.*Sort both files"):
        read(table, labels=labels)


def test_a_minus_may_come_before_a_currency(read):
    data = read("sum,kind\n-$1.50,x\n$2.25,y\n-$3.00,x\n-$4.75,y\n")
    assert data.train.X.ravel().tolist() == [-1.5, 2.25, -3, -4.75]


def test_a_counter_is_noticed_among_the_training_rows(read):
    rows = "".join(f"{1000 + i},{'xy'[i % 2]}\n" for i in range(20))
    assert "No counts the rows" in read(f"No,kind\n{rows}", hold_out=(0.3, 0)).notes[0]


def test_a_header_does_not_stand_in_for_an_empty_label(read, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("kind\nx\ny\nx\n\ny\nx\n")
    with pytest.raises(ValueError, match=r"6 rows, but .* 5 labels"):
        read("a\n1.5\n2.5\n3.5\n4.5\n5.5\n6.5\n", labels=labels)


def test_a_chosen_label_that_is_surely_a_measurement_is_predicted_as_one(read):
    rng = np.random.default_rng(0)
    prices = rng.poisson(900, 300) * 250
    counts = [rng.exponential(200, n_rows).astype(int) for n_rows in (900, 9000)]
    for values in [rng.normal(size=50), prices, *counts, counts[1][counts[1] < 900]]:
        data = read(with_column("y", values), label="y")
        assert (data.classes, data.train.y.tolist()) == (None, list(values))
        assert "is a measurement" in data.notes[0]
    for name, values in [("y", rng.integers(200, size=600)), ("zip code", prices)]:
        with pytest.raises(ValueError, match="looks continuous"):
            read(with_column(name, values), label=name)


@pytest.mark.parametrize(
    ("last", "doubt"),
    [
        (["see Ann", "late"] * 3 + [""] * 252, "only 6 of its 258 cells are filled"),
        ([f"car {'o' * (i % 301)}" for i in range(392)], "301 different values in 392 rows"),
        ([f"2024-01-0{i % 3 + 1}" for i in range(30)], "it holds dates"),
    ],
)
def test_a_doubtful_last_column_is_the_label_only_by_name(read, last, doubt):
    text = "x,origin,last\n" + "".join(f"{i / 7},{i % 4},{cell}\n" for i, cell in enumerate(last))
    with pytest.raises(ValueError, match=rf"{doubt}.*--label \(such as .*origin\)"):
        read(text)
    assert read(text, label="last").columns.label == "last"


def test_a_copy_of_the_label_is_left_out_where_chance_cannot_explain_it(read):
    def fruit(n_rows):
        kinds = ["1,fig", "2,lime", "3,plum"] * n_rows
        return "code,name,mass\n" + "".join(f"{kinds[i]},{50 + i % 4}\n" for i in range(n_rows))

    for label, copy in [("name", "code"), ("code", "name")]:
        data = read(fruit(12) + ",fig,50\n", label=label)
        assert data.columns.encoded_names == ["mass"]
        assert f"Left out {copy}, which only repeats the label (see --keep)." in data.notes
    for text, choices in [
        (fruit(12), {"keep": ["code"]}),
        (fruit(12), {"drop": ["mass"]}),
        (fruit(4), {}),
        (fruit(24).replace("3,plum", ",plum"), {}),
        (fruit(12) + "1,plum,50\n", {}),
    ]:
        assert read(text, label="name", **choices).columns.features[0].name == "code"


@pytest.mark.parametrize(
    "values", ["2 3 4 5more", "0 1 2 3+", "2 4 more", "<1 1 2 3 4 5 6 7 8 9 10 11 12 >12"]
)
def test_a_count_with_a_word_that_repeats_is_a_category(read, values):
    feature = read(with_column("n", values.split() * 3)).columns.features[1]
    assert feature.categories == sorted(values.split())


def test_codes_that_are_mostly_digits_are_free_text(read):
    tickets = [*range(347000, 347200, 7), "PC 17599", "A/5 21171", "STON/O2. 3101282", "LINE"]
    assert read(with_column("Ticket", tickets)).notes == ["Left out Ticket (free text)."]


@pytest.mark.parametrize(
    "values", [[1.5, 2.5, "none"] * 3, [1, 2, "-"] * 3, [*range(18, 70), "unknown", "unknown"]]
)
def test_a_word_that_repeats_among_measurements_is_still_an_error(read, values):
    with pytest.raises(ValueError, match=r"is not a number.*--missing"):
        read(with_column("n", values))


@pytest.mark.parametrize("hold_out", [None, (0.5, 0), (0.5, 1)])
def test_one_message_lists_every_column_with_a_stray_word(read, hold_out):
    rows = [[i / 2, i / 4, i / 8, "ab"[i % 2]] for i in range(12)]
    rows[1][0], rows[6][1], rows[11][2] = "one", "two", "three"
    text = pd.DataFrame(rows, columns=list("pqry")).to_csv(index=False)
    with pytest.raises(ValueError, match=r"\(p\): 'one'.*\(q\): 'two'.*row 13, .*\(r\): 'three'"):
        read(text, hold_out=hold_out)
