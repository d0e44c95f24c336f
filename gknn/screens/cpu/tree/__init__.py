"""The k-d tree, for few features. Start at `screen`."""
