"""The screens that Numba compiles. Numba itself is imported only when one of them is built."""
