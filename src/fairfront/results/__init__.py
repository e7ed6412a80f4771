"""The objects that users hold: audits, points and fronts. They join the numbers to their presentation."""
