"""The table of metrics."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import log2
from typing import Any

from gknn.backends import Array
from gknn.core import embeddings
from gknn.core import formulas as f
from gknn.core.checks import Magnitudes, check_latitudes
from gknn.core.layout import is_sparse
from gknn.core.origin import Origin

UNCHANGED = Magnitudes(1.0, 1.0)


@dataclass(frozen=True)
class Metric:
    """A formula, and what is done to rows before it is applied."""

    name: str
    formula: f.Formula
    p: float = 2.0  # the power to which the formula raises values
    unit: bool = False  # rows are divided by their length
    embed: Callable[[Array], Array] | None = None  # changes float64 rows' coordinates, row by row
    origin: Origin | None = field(default=None, compare=False)  # subtracted before `embed`
    stretch: Magnitudes = UNCHANGED  # the factors by which `embed` may change magnitudes
    allow_nan: bool = False
    n_features: int | None = None  # the only width that it can measure
    takes: tuple[str, ...] = ()  # the names of its parameters
    params: dict[str, Any] = field(default_factory=dict, compare=False)  # as given, or learned
    function: Callable[[Any, Any], float] | None = None  # for want of a formula
    sparse: bool = False  # it is applied to sparse rows

    @cached_property
    def is_precomputed(self) -> bool:
        """Whether a query is its own list of distances, one for each row."""
        return self.name == "precomputed"

    @cached_property
    def is_dense_formula(self) -> bool:
        """Whether it is a formula over dense rows. Any other metric runs on the host."""
        return bool(self.formula.terms) and not self.sparse

    @cached_property
    def is_dot_product(self) -> bool:
        """Whether its order is the Euclidean one in dense coordinates; see `screens.space`."""
        return self.is_dense_formula and self.formula.terms in ((f.squared_gap,), (f.product,))

    @cached_property
    def cost(self) -> int:
        """About how many simple terms one feature of a pair is worth, for the planner."""
        if self.formula is f.MINKOWSKI:
            return 1 if self.p in f.EASY_P else 20
        return max(1, len(self.formula.terms))

    def check_coordinates(self, rows: Array, name: str) -> None:
        """Refuse finite `rows` that this metric has no meaning for."""
        if self.formula is f.ARC and rows.shape[1] == 2 and not is_sparse(rows):
            check_latitudes(rows, name)

    def is_extreme(self, sizes: Magnitudes) -> bool:
        """Whether powers of differences between such values may overflow or vanish."""
        if self.p <= 1 or sizes.largest == 0:
            return False
        high = log2(sizes.largest) + log2(self.stretch.largest)
        low = log2(sizes.smallest) + log2(self.stretch.smallest)
        return self.p * max(high + 1, 53 - low) > 900


METRICS = {
    metric.name: metric
    for metric in (
        Metric("euclidean", f.EUCLIDEAN, takes=("w",)),
        Metric("sqeuclidean", f.SQEUCLIDEAN, takes=("w",)),
        Metric("manhattan", f.MANHATTAN, p=1.0, takes=("w",)),
        Metric("chebyshev", f.CHEBYSHEV, p=1.0, takes=("w",)),
        Metric("minkowski", f.MINKOWSKI, takes=("w",)),
        Metric("seuclidean", f.EUCLIDEAN, takes=("V",)),
        Metric("mahalanobis", f.EUCLIDEAN, takes=("VI",)),
        Metric("nan_euclidean", f.NAN_EUCLIDEAN, allow_nan=True),
        Metric("cosine", f.HALF_SQEUCLIDEAN, unit=True),
        Metric("correlation", f.HALF_SQEUCLIDEAN, unit=True, embed=embeddings.centred),
        Metric("haversine", f.ARC, embed=embeddings.on_the_sphere, n_features=2),
        Metric("inner_product", f.INNER_PRODUCT),
        Metric("canberra", f.CANBERRA, p=1.0),
        Metric("braycurtis", f.BRAY_CURTIS, p=1.0),
        Metric("hamming", f.HAMMING, p=1.0),
        Metric("jaccard", f.JACCARD, p=1.0),
        Metric("dice", f.DICE, p=1.0),
        Metric("rogerstanimoto", f.ROGERS_TANIMOTO, p=1.0),
        Metric("russellrao", f.RUSSELL_RAO, p=1.0),
        Metric("sokalsneath", f.SOKAL_SNEATH, p=1.0),
        Metric("yule", f.YULE, p=1.0),
        Metric("precomputed", f.NONE, p=1.0),
        Metric("pyfunc", f.NONE, p=1.0),
    )
}
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
