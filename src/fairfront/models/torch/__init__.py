"""The adapter for torch modules."""
