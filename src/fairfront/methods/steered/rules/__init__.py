"""Steering rules, one paper a file. Losses and weights are ordered (fairness, accuracy)."""
