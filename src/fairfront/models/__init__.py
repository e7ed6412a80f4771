"""One adapter for each kind of model: how it scores, takes a correction, and is handed back."""
