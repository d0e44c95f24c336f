"""Picks as much of a data set as one picture can show, and draws its points."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gknn.backends import as_array, to_host
from gknn.core import sampling
from gknn.core.checks import as_rows
from gknn.core.columns import names_of
from gknn.core.layout import is_sparse
from gknn.plot.text import caption, literal

Names = Sequence[str] | None
MOST_ROWS = 3000
_COLOURS = [mpl.colormaps["tab10"](i) for i in (0, 1, 2, 3, 4, 5, 6, 9, 8)] + [(0.1, 0.1, 0.1, 1.0)]
_MARKERS = "o^s"
MOST_CLASSES = len(_COLOURS) * len(_MARKERS)
_OTHERS = (0.75, 0.75, 0.75, 1.0)


class Scene:
    """Labelled points, with a colour for each class and a sample of the rows to draw."""

    def __init__(self, X: Any, y: Any, names: Names, class_names: Names) -> None:
        if is_sparse(X):
            raise ValueError("X is sparse. To draw it, pass some of its columns with .toarray().")
        self.X, y = to_host(as_rows(X, "X")), to_host(as_array(y))
        n_rows, width = self.X.shape
        if y.shape != (n_rows,):
            raise ValueError(f"y must have a label for each of {n_rows} rows, not shape {y.shape}.")
        default = names_of(X) or [f"feature {j + 1}" for j in range(width)]
        self.names = list(map(str, default if names is None else names))
        self.classes, self.codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        self.class_names = list(map(caption, self.classes if class_names is None else class_names))
        if (len(self.names), len(self.class_names)) != (width, len(self.classes)):
            raise ValueError(f"Give a name to each of {width} features and {len(counts)} classes.")
        self.notes: list[str] = []
        # The commonest classes get a look of their own, and the others share one.
        self.shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_CLASSES])
        self.looks = np.full(len(counts), MOST_CLASSES)
        self.looks[self.shown] = np.arange(len(self.shown))
        if len(counts) > MOST_CLASSES:
            self.notes.append(f"The {len(counts) - MOST_CLASSES:,} rarest classes are grey.")
        self.sample = self._sample()

    def _sample(self) -> np.ndarray:
        """Return a random sample, in which a rare class still has some rows."""
        n_rows, sample = len(self.X), sampling.indices(len(self.X), MOST_ROWS)
        if len(sample) < n_rows:
            for code in self.shown:
                if np.count_nonzero(self.codes[sample] == code) < 10:
                    members = np.flatnonzero(self.codes == code)
                    sample = np.union1d(sample, members[sampling.indices(len(members), 10)])
            self.notes.append(f"Showing a random {len(sample):,} of {n_rows:,} rows.")
        order = np.argsort(sampling.fractions(len(sample)))  # so that no class is always on top
        return sample[order]

    def features(self, most: int, among: Sequence[int] | None) -> list[int]:
        """Return every feature, or else the `most` whose values best tell the classes apart."""
        among = list(range(len(self.names)) if among is None else among)
        width = len(among)
        if width < 2:
            raise ValueError("A scatter plot needs at least 2 features.")
        if others := np.delete(self.names, among).tolist():
            more = f" and {len(others) - 2:,} more" if len(others) > 2 else ""
            self.notes.append(f"Not drawn: {', '.join(map(caption, others[:2]))}{more}.")
        if width <= most:
            return among
        values = self.X[self.sample][:, among].astype(np.float64)
        codes = self.codes[self.sample]
        values -= np.nanmean(values, axis=0)
        sums = np.zeros((len(self.classes), width))
        np.add.at(sums, codes, np.nan_to_num(values))
        between = (sums**2 / np.bincount(codes, minlength=len(sums)).clip(1)[:, None]).sum(axis=0)
        explained = between / np.nansum(values**2, axis=0).clip(np.finfo(float).tiny)
        note = f"Showing the {most} of {width:,} features that best separate the classes."
        self.notes.append(note)
        return [among[j] for j in sorted(np.argsort(-explained, kind="stable")[:most])]

    def spread(self, features: Sequence[int]) -> None:
        """Keep only the sample, and shake apart whole numbers that would hide one another."""
        self.X, self.codes = self.X[self.sample].astype(np.float64), self.codes[self.sample]
        self.sample = np.arange(len(self.X))
        few = min(25, len(self.X) // 10)
        whole = [j for j in features if not (self.X[:, j] % 1).any()]
        if crowded := [j for j in whole if np.ptp(self.X[:, j]) < few]:
            shifts = sampling.fractions(len(self.X) * len(crowded)).reshape(len(self.X), -1)
            self.X[:, crowded] += 0.6 * (shifts - 0.5)
            self.notes.append("Whole numbers are spread a little, so that they do not overlap.")

    def style(self, features: Sequence[int], *more: str) -> dict[str, Any]:
        words = [self.names[j] for j in features] + [self.class_names[c] for c in self.shown]
        return literal([*words, *more])

    def colours(self, codes: np.ndarray) -> np.ndarray:
        return np.array([*_COLOURS * len(_MARKERS), _OTHERS])[self.looks[codes]]

    def scatter(
        self, ax: Axes, across: int, up: int, size: float, indices: np.ndarray | None = None
    ) -> None:
        indices = self.sample if indices is None else indices
        shapes = self.looks[self.codes[indices]] // len(_COLOURS)
        for shape in np.unique(shapes)[::-1]:
            these = indices[shapes == shape]
            ax.scatter(
                self.X[these, across],
                self.X[these, up],
                s=size,
                c=self.colours(self.codes[these]),
                marker=_MARKERS[shape % len(_MARKERS)],
                alpha=0.8,
                linewidths=0,
            )

    @property
    def dot_size(self) -> float:
        return float(np.clip(900 / np.sqrt(len(self.sample)), 12, 45))

    def legend(self, ax: Axes, style: dict[str, Any], *, beside: bool = True) -> None:
        colours = self.colours(self.shown)
        handles = [
            Line2D([], [], linestyle="", marker=_MARKERS[i // len(_COLOURS)], color=tuple(colour))
            for i, colour in enumerate(colours)
        ]
        legend = ax.legend(
            handles,
            ["class"] * len(handles),  # Matplotlib would hide a name that starts with "_"
            loc="upper left" if beside else "upper right",
            bbox_to_anchor=(1, 1),
            frameon=False,
            ncols=1 + (len(handles) - 1) // (15 if beside else 10),
        )
        legend.set_in_layout(beside)
        for text, code in zip(legend.get_texts(), self.shown, strict=True):
            text.set(text=self.class_names[code], **style)
