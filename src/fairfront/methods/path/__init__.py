"""The repair path. `search` states its formula."""
