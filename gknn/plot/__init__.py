"""Pictures of the data and of a model. Each function takes and returns Matplotlib axes."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("Plots need Matplotlib. Install it with: pip install matplotlib")

from gknn.plot.figures import accuracy, neighbors, pairs, regions
from gknn.plot.text import notes

__all__ = ["accuracy", "neighbors", "notes", "pairs", "regions"]
