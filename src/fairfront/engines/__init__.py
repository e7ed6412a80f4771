"""Frames of any engine: their sums and their samples are made where the rows are."""
