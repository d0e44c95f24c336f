"""Checks gknn on a GPU and times it there. Run as `python -m benchmarks.gpu`."""
