"""Rows, labels and predictions stay together, however Dask orders and divides a frame."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import gknn

RNG, N, COLUMNS = np.random.default_rng(0), 600, ["x", "y"]
TABLE = pd.DataFrame(RNG.random((N, 2)), columns=COLUMNS).assign(
    id=RNG.permutation(N), group=RNG.integers(9, size=N), label=RNG.choice(list("abc"), N)
)
STEPS = {
    "merge": lambda t: t[["id", *COLUMNS]].merge(
        t[["id", "label"]].repartition(npartitions=5), on="id"
    ),
    "shuffle": lambda t: t.shuffle("group"),
    "set_index": lambda t: t.set_index("group"),
    "random": lambda t: t.map_partitions(lambda part: part.sample(frac=1), meta=t._meta),
}


@pytest.fixture(scope="module")
def model():
    return gknn.dask.KNeighborsClassifier(1).fit(TABLE[COLUMNS], TABLE.label)


@pytest.mark.parametrize("step", STEPS)
def test_rows_keep_their_labels_and_predictions(step, model):
    table = STEPS[step](dd.from_pandas(TABLE, 12))
    fitted = gknn.dask.KNeighborsClassifier(1).fit(table[COLUMNS], table.label)
    assert fitted.score(TABLE[COLUMNS], TABLE.label) == 1
    assert model.score(table[COLUMNS], table.label) == 1
    joined = table.assign(p=model.predict(table[COLUMNS])).compute()
    assert joined.p.tolist() == joined.label.tolist()


def test_arrays_from_separate_shuffles_are_refused():
    table = STEPS["shuffle"](dd.from_pandas(TABLE, 4))
    model = gknn.dask.KNeighborsClassifier(1)
    for rows in table[COLUMNS].to_dask_array(), table[COLUMNS].compute():
        with pytest.raises(ValueError, match="Persist the frame first"):
            model.fit(rows, table.label.to_dask_array())
    kept = table.persist()
    model.fit(kept[COLUMNS].to_dask_array(), kept.label.to_dask_array())
    assert model.score(TABLE[COLUMNS], TABLE.label) == 1


@pytest.fixture
def parts(tmp_path):
    """Parquet files with no stored index, so that each is numbered from 0."""
    for start in range(0, N, 100):
        TABLE[start : start + 100].to_parquet(tmp_path / f"{start}.parquet", index=False)
    return dd.read_parquet(list(tmp_path.iterdir()))


def test_predictions_join_parts_that_repeat_their_index(parts, model):
    joined = parts.assign(p=model.predict(parts[COLUMNS]))
    for some in joined, joined[["label", "p"]], joined.partitions[2], joined[joined.group == 1]:
        some = some.compute()
        assert (len(some) > 20, some.p.tolist()) == (True, some.label.tolist())


def test_queries_that_change_are_refused(model):
    noisy = dd.from_pandas(TABLE[COLUMNS], 2).map_partitions(lambda part: part + RNG.random())
    with dask.config.set(scheduler="sync"), pytest.raises(ValueError, match="Persist them"):
        model.predict(noisy).compute()


def test_text_labels_are_written_to_parquet(parts, model, tmp_path):
    one = gknn.KNeighborsClassifier(1).fit(TABLE[COLUMNS], TABLE.label)
    for labels in gknn.dask.predict(one, parts[COLUMNS]), model.predict(parts[COLUMNS]):
        labels.to_frame().to_parquet(tmp_path / "out", overwrite=True)
        assert sorted(pd.read_parquet(tmp_path / "out").prediction) == sorted(TABLE.label)
