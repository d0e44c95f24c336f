"""Byte arithmetic in registers, for large jobs. Start at `screen`."""
