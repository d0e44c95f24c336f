"""Every pair, for what no bound helps with. Start at `screen`."""
