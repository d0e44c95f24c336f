"""The table of metrics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, log2
from numbers import Real
from typing import Any

from gknn.backends import Array
from gknn.core import formulas as f
from gknn.core.checks import Span


@dataclass(frozen=True)
class Metric:
    """A formula, and what is done to rows before it is applied."""

    name: str
    formula: f.Formula
    p: float = 2.0  # the power to which the formula raises values
    unit: bool = False  # rows are divided by their length
    embed: Callable[[Array], Array] | None = None  # changes float64 rows' coordinates, row by row
    allow_nan: bool = False

    @property
    def is_dot_product(self) -> bool:
        """Whether its order is the Euclidean one in some coordinates; see `screens.space`."""
        return self.formula.terms in ((f.squared_gap,), (f.product,))

    def is_delicate(self, span: Span) -> bool:
        """Whether powers of differences between such values may overflow or vanish."""
        if self.p <= 1 or span.largest == 0:
            return False
        return self.p * max(log2(span.largest) + 1, 53 - log2(span.smallest)) > 900


METRICS = {
    metric.name: metric
    for metric in (
        Metric("euclidean", f.EUCLIDEAN),
        Metric("sqeuclidean", f.SQEUCLIDEAN),
        Metric("cosine", f.HALF_SQEUCLIDEAN, unit=True),
        Metric("inner_product", f.INNER_PRODUCT),
        Metric("manhattan", f.MANHATTAN, p=1.0),
        Metric("chebyshev", f.CHEBYSHEV, p=1.0),
        Metric("minkowski", f.MINKOWSKI),
    )
}
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}


def resolve(name: Any, p: Any, params: dict[str, Any] | None, X: Array) -> Metric:
    """Return the metric that these arguments describe, for searching the rows `X`."""
    if name == "minkowski":
        if not isinstance(p, Real) or not float(p) > 0:
            raise ValueError(f"p must be a number above 0, not {p!r}.")
        name = {1.0: "manhattan", 2.0: "euclidean", inf: "chebyshev"}.get(float(p), name)
    if not isinstance(name, str) or (name := ALIASES.get(name, name)) not in METRICS:
        raise ValueError(f"Unknown metric {name!r}. Choose one of: {', '.join(sorted(METRICS))}.")
    if params:
        raise ValueError(f"The metric {name} takes no parameter {next(iter(params))!r}.")
    return replace(METRICS[name], p=float(p)) if name == "minkowski" else METRICS[name]
