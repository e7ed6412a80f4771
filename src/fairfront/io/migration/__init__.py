"""The records of earlier format versions. Each file turns one version's into the next's."""
