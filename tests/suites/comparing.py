"""Comparing two audits of the same rows, as their JSON."""

import math
import re

_FROM_BINS = re.compile(r"auc|jigsaw|score_parity|worst_calibration")
NO_DECILES = r"worst_calibration_error\w* is 'absent'"
"""The sums of clusters keep no scores, so they give no deciles."""


def _name_of_row(row):
    return [str(row.get(key)) for key in ("period", "attribute", "group", "class")]


def differences(ours, theirs, close=1e-6, binned=1e-3, skip=None, path=""):
    """Return a sentence for each figure that differs. Those from binned scores may differ by more."""
    if skip and re.search(skip, path):
        return []
    if isinstance(ours, dict) and isinstance(theirs, dict):
        of_cutoffs = "/score_parity" * ("score parity" in str(ours.get("constraint")) and "rows" not in ours)
        pairs = [(f"{of_cutoffs}/{key}", ours.get(key, "absent"), theirs.get(key, "absent")) for key in ours | theirs]
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        if path.endswith(("trend", "by_group", "impact_ratios")):  # words that show no order have the rows' own
            ours, theirs = (sorted(each, key=_name_of_row) for each in (ours, theirs))
        pairs = [(f"/{place}", *pair) for place, pair in enumerate(zip(ours, theirs))]
    else:
        are_numbers = isinstance(ours, int | float) and isinstance(theirs, int | float)
        within = binned if _FROM_BINS.search(path) else close
        is_same = math.isclose(ours, theirs, rel_tol=within, abs_tol=within) if are_numbers else ours == theirs
        return [] if is_same else [f"{path} is {ours!r}, against {theirs!r}"]
    return [fault for key, a, b in pairs for fault in differences(a, b, close, binned, skip, path + key)]
