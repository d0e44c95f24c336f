"""The examples run, and give what the same workflows give without gknn."""

import os
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def need(package):
    if not find_spec(package) and "CI" not in os.environ:
        pytest.skip(f"{package} is not installed; it is in the examples extra")


def run(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "docs" / "examples" / f"{name}.py"))


def test_scoring_embeddings():
    example = run("score_embeddings")
    rows, labels = np.array(example["embeddings"].tolist()), example["labels"]
    similarity = 1 - cdist(rows[example["test"]], rows[example["train"]], "cosine")
    expected = []
    for k in (10, 20, 100, 200):
        nearest = np.argsort(-similarity)[:, :k]
        weights = np.exp(np.take_along_axis(similarity, nearest, 1) / 0.07)
        votes = (np.eye(10)[labels[nearest]] * weights[..., None]).sum(axis=1)
        expected.append(np.mean(votes.argmax(axis=1) == labels[example["test"]]))
    assert example["results"]["mean_test_score"].tolist() == expected


def test_a_grid_search_with_smote():
    need("imblearn")
    example = run("smote_grid_search")
    theirs = clone(example["search"]).set_params(
        n_jobs=1,
        estimator__smote__k_neighbors=neighbors.NearestNeighbors(),
        estimator__classify=neighbors.KNeighborsClassifier(),
    )
    expected = theirs.fit(example["X_train"], example["y_train"]).cv_results_["mean_test_score"]
    assert np.array_equal(example["search"].cv_results_["mean_test_score"], expected)


def test_single_cells():
    need("scanpy")
    # UMAP takes far longer to compile than to run uncompiled on so few cells.
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )


def check_single_cells():
    example = run("single_cells")
    ours, theirs = example["cells"], example["cells"].copy()
    transformer = neighbors.KNeighborsTransformer(n_neighbors=14, algorithm="kd_tree")
    example["sc"].pp.neighbors(theirs, transformer=transformer, use_rep="X_pca")
    for graph in ("distances", "connectivities"):
        assert np.allclose(ours.obsp[graph].toarray(), theirs.obsp[graph].toarray(), atol=1e-5)

    atlas, new = example["atlas"], example["new"]
    model = neighbors.KNeighborsClassifier(15, weights="distance")
    for column, labels in zip(example["columns"], example["vote"].labels.T, strict=True):
        model.fit(atlas.obsm["X_pca"], atlas.obs[column])
        assert list(labels) == list(model.predict(new.obsm["X_pca"]))


if __name__ == "__main__":
    check_single_cells()
