"""Training a network for each reference, in one loop that a steering rule guides."""
