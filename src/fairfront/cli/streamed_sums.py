"""A large file of decisions is summed as it is read, so that memory does not grow with it."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fairfront import limits
from fairfront.cli.inputs import LabelledFile
from fairfront.core.columns import as_weights
from fairfront.core.moments import Mass
from fairfront.io.tables.values import Interpreter

EXACT_ROWS = 1_000_000
"""Past this, scores are rounded for the AUCs and calibration. Decisions stay exact."""
SUMS = [0, 1, 2]
"""The columns for rows, weight and squared weight. A file's own columns are named by text."""


def summed_rows(
    source: LabelledFile, reader: Interpreter, prediction: str | None, score: str | None, threshold: float | None
) -> pd.DataFrame:
    """The rows of a small file, or the distinct rows of a large one, each with its `SUMS`."""
    keys = list(
        dict.fromkeys(name for name in (source.label, prediction, score, source.cluster, *source.groups) if name)
    )
    shares = None if source.names.label_threshold is None else source.label
    measured = list(dict.fromkeys(name for name in (score, shares, *source.numeric) if name))
    words = [name for name in keys if name not in measured]
    parts: list[pd.DataFrame] = []
    rows = 0
    for chunk in source.chunks(source.file, list(dict.fromkeys(keys + measured))):
        chunk = pd.concat([chunk[words], reader(chunk[measured])], axis=1)
        mass = Mass.of(as_weights(chunk[source.weight] if source.weight else None, len(chunk), any_needed=False))
        parts.append(pd.concat([chunk[keys], pd.DataFrame(dict(zip(SUMS, vars(mass).values())), chunk.index)], axis=1))
        rows += len(chunk)
        if rows > EXACT_ROWS and not source.cluster:  # rows of different clusters cannot be summed
            sums = [_summed(_coarse(part, source, score, threshold), keys) for part in parts]
            parts = [_summed(pd.concat(sums), keys)]
            for name in words:
                limits.check_limit(
                    parts[0][name].nunique(),
                    10 * limits.AUDIT_GROUPS,
                    f"different values in {name!r}",
                    "Pass scores as --score, and cut a numeric group with --bins and a label with --label-threshold.",
                )
    table = pd.concat(parts, ignore_index=True)
    return pd.concat([table.drop(columns=words), reader(table[words])], axis=1)


def _summed(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return table.groupby(keys, dropna=False, observed=True, sort=False).sum().reset_index()


def _coarse(table: pd.DataFrame, source: LabelledFile, score: str | None, threshold: float | None) -> pd.DataFrame:
    """Numbers with only as much detail as the audit reads, so that rows become alike."""
    coarse = {}
    if score:
        exact, cut = table[score].to_numpy(dtype=float, na_value=np.nan), 0.5 if threshold is None else threshold
        rounded = _rounded(exact)
        sides = np.maximum(rounded, np.nextafter(cut, np.inf)), np.minimum(rounded, np.nextafter(cut, -np.inf))
        coarse[score] = np.select([exact > cut, exact < cut], sides, exact)
    if source.label and (least := source.names.label_threshold) is not None:
        label = table[source.label].to_numpy(dtype=float, na_value=np.nan)
        coarse[source.label] = np.select([label >= least, label < least], [least, np.nextafter(least, -np.inf)], label)
    for name, edges in source.bins.items():
        cuts = np.unique(edges)
        binned = pd.cut(table[name], [-np.inf, *cuts, np.inf], right=False, labels=[cuts[0] - 1, *cuts])
        coarse[name] = binned.astype(float)
    if source.names.membership:
        coarse |= {name: table[name].astype(float) >= 0.5 for name in source.groups}
    table = table.copy(deep=False)
    for name, values in coarse.items():
        table[name] = values
    return table


def _rounded(scores: np.ndarray) -> np.ndarray:
    """Probabilities to 0.01 in log-odds, and other scores to 0.1% of their distance from being one."""
    nearest = scores.clip(0, 1)
    with np.errstate(divide="ignore"):
        beyond = np.sign(scores - nearest) * np.exp(np.log(np.abs(scores - nearest)).round(3))
    return expit(logit(nearest).round(2)) + beyond
