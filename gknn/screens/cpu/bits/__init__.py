"""Counts the bits that boolean rows share. Start at `screen`."""
