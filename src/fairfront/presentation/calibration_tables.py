"""Mean scores against the shares of positive labels, in each tenth of each group's scores."""

from dataclasses import replace

import numpy as np

from fairfront.auditing.result import Result
from fairfront.auditing.scores import CALIBRATION_BINS, ScoreSummary
from fairfront.core.intervals import LEAST_CELL_ROWS, Rates
from fairfront.core.outcomes import CALIBRATION
from fairfront.core.rates import LABELLED, RATES
from fairfront.core.score_bins import SCORE_BINS
from fairfront.errors import InputError
from fairfront.presentation.formats import count, decimal, percent
from fairfront.presentation.group_tables import row_titles
from fairfront.presentation.names import Names
from fairfront.presentation.privacy import persons_in
from fairfront.presentation.table import MixedNumbers, Numbers, Table, TableColumn, Value, Words, ends_of


def _by_bin(result: Result) -> tuple[Rates, np.ndarray]:
    """Return the shares of positive labels and the mean scores, both of shape (bins, columns)."""
    shares = result.sums.rates(CALIBRATION, RATES["share_positive"])
    mean_scores = CALIBRATION.as_shown(shares, result.sums.measured[CALIBRATION]).counted_from
    assert mean_scores is not None
    return shares, mean_scores


def calibration_grid(attribute: str, result: Result, names: Names) -> Table | None:
    """Return the share of positive labels above the mean score, with one column for each tenth."""
    if result.sums.scores is None or CALIBRATION not in result.sums.measured:
        return None
    shares, mean_scores = _by_bin(result)
    shown = np.where(persons_in(shares) >= LEAST_CELL_ROWS, shares.value, np.nan)
    columns: list[TableColumn] = [Words("Group", row_titles(result, names))]
    for place in range(SCORE_BINS):
        values = [
            Value(share, percent, note="" if np.isnan(share) else percent(mean_score), if_undefined="")
            for share, mean_score in zip(shown[place], mean_scores[place])
        ]
        columns.append(MixedNumbers(str(place + 1), values))
    note = (
        "For each tenth of a group's own scores, from the lowest, the share of labels that are positive. Below it "
        f"stands the mean score, which is the same in a calibrated model. Those of under {LEAST_CELL_ROWS} persons are "
        "left blank."
    )
    return Table(f"Calibration by {attribute}", columns, note=note, marked=[shown.shape[1] - 1])


def calibration_table(result: Result) -> Table:
    """Return one row for each group and bin that has labelled rows."""
    scores = result.sums.scores
    if scores is None or not scores.has_calibration:
        raise InputError("Calibration needs labels, and probabilities as y_score=.")
    if CALIBRATION not in result.sums.measured:
        return _of_even_ranges(result, scores)
    measured = result.sums.measured[CALIBRATION]
    assert measured.scale.bin_edges is not None
    shares, mean_scores = _by_bin(result)
    low, high = shares.bounds((1 - result.confidence) / 2)
    rows = measured.moments.rows @ LABELLED
    group, place = np.nonzero(rows[:, :-1].T)
    cells = place, group
    starts = np.pad(measured.scale.bin_edges, [(0, 0), (1, 0)]).clip(min=0).T
    positive = Numbers(None, shares.value[cells], percent, low[cells], high[cells])
    return _table(result, group, starts[cells], rows[cells], mean_scores[cells], positive)


def _of_even_ranges(result: Result, scores: ScoreSummary) -> Table:
    """For sums that cannot give quantiles: ten ranges of equal width, with no intervals."""
    cells = group, place = np.nonzero(scores.weight[:-1])
    weight, unknown = scores.weight[cells], np.full(len(group), np.nan)
    positive = Numbers(None, scores.observed[cells] / weight, percent, unknown, unknown)
    return _table(
        result, group, place / CALIBRATION_BINS, scores.rows[cells], scores.predicted[cells] / weight, positive
    )


def _table(
    result: Result, group: np.ndarray, starts: np.ndarray, rows: np.ndarray, mean_scores: np.ndarray, positive: Numbers
) -> Table:
    columns = [
        Words(None, [result.partition.column_names[place] for place in group], key="group"),
        Numbers(None, starts, decimal, key="score_from"),
        Numbers(None, rows.round().astype(int), count, key="size"),
        Numbers(None, mean_scores, percent, key="mean_score"),
        replace(positive, key="share_positive", interval_keys=ends_of("share_positive")),
    ]
    return Table("Calibration", columns)
