"""Turns the kernels into machine code when the package is built, and loads that when it runs.

Kernels are written with `language` and `emit`, and run through `library`. None of those imports
Numba: only `build` does, through `compiler` and `entry`.
"""
