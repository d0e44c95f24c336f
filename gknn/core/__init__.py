"""The answer, written once for NumPy and CuPy."""
