"""The repair path. `search` has its formula."""
