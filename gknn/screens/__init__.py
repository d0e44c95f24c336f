"""Screens shortlist rows, so that few distances need be measured. `planner` picks among them."""
