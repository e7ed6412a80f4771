"""Checks that infer something from the values. Each returns findings, and none drops a row."""
