"""Targets, decisions, groups, rates and their bounds. Nothing here knows of models or files."""
