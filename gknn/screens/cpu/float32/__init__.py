"""Scores in float32, for jobs too small to repay a build. Start at `screen`."""
