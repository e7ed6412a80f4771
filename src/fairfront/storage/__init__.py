"""Saving and loading fronts, without pickle. docs/storage.md describes the format."""
