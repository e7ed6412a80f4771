"""Labels, groups, criteria and the audit. Nothing here knows of models."""
