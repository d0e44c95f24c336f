import gzip
import re

import numpy as np
import pytest

import gknn


def test_all_eleven_optdigits_figures(data, backend):
    names = (data / "uci/optdigits.names").read_text()
    published = re.findall(r"k = +(\d+) +: (\d+\.\d+)", names)
    train, test = (np.loadtxt(data / f"uci/optdigits.{x}", delimiter=",") for x in ("tra", "tes"))
    model = gknn.KNeighborsClassifier(backend=backend).fit(train[:, :-1], train[:, -1])
    assert len(published) == 11
    for k, percent in published:
        accuracy = model.set_params(n_neighbors=int(k)).score(test[:, :-1], test[:, -1])
        assert f"{100 * accuracy:.2f}" == percent


@pytest.fixture(scope="module")
def mnist(data):
    def read(name, header):
        content = gzip.decompress((data / f"mnist/{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images = [read(f"{part}-images-idx3", 16).reshape(-1, 784) for part in ("train", "t10k")]
    return *images, *(read(f"{part}-labels-idx1", 8) for part in ("train", "t10k"))


def test_mnist(mnist):
    train, test, labels, truth = mnist
    model = gknn.KNeighborsClassifier(3, tie_break="nearest").fit(train, labels)
    assert model.score(test, truth) == 0.9717

    split = [(np.arange(60_000), np.arange(60_000, 70_000))]
    search = gknn.KNeighborsClassifierCV([1, 3, 5], cv=split)
    search.fit(np.r_[train, test], np.r_[labels, truth])
    assert search.cv_results_["mean_test_score"].tolist() == [0.9691, 0.9705, 0.9688]
