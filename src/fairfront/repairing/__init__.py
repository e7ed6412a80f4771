"""Repairing a fitted model without refitting it: influence, Fair-IJ, and the path."""
