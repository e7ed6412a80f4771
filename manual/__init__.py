"""Builds the manual from docs/, the README and the docstrings. `make docs` runs it."""
