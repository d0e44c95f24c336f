"""Tests of the GPU code, and what lets them run without a GPU."""
