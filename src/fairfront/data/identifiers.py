"""Finding the columns that name a row or a person, from their values alone."""

from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy import stats

from fairfront.data.association import contingency, explained, mixed
from fairfront.data.rows import sample_rows

LEAST_VALUES = 20
"""Fewer distinct numbers may well be consecutive by chance."""
LEAST_RARE = 50
"""A column with fewer values is a list of categories, even in a small table."""
LEAST_PERSONS = 90
"""More values of even size than there are ages, or codes of a finer grouping, whose rows also share their group."""
FEW_ROWS = 10
"""Words that most rows share with no more rows than this teach a model nothing, and may each be one person's."""
LEAST_STEPS = 60
"""So many equal steps between sorted values imply about 30 ties in a measurement, which then cannot have none."""
NEGLIGIBLE = 0.05
"""Of the ties that chance would give, the share that mistakes in the records may explain."""
LEAST_TESTED = 1_000
"""With fewer values, a real feature's effect on the label may not show."""
LEAST_EFFECT = 0.02
"""The share of a balanced label's variance that makes a column matter: an AUC near 0.58. Drift gives ids less."""
SIGNIFICANCE = 1e-3
IN_ORDER = 0.9
"""The share of rows that must follow the one before. Files that were joined end to end start again at times."""
_SAMPLE, _BINS = 5_000, 10


class IdKind(Enum):
    ROW = auto()
    """Each row has its own."""
    PERSON = auto()
    """Repeated, on rows that share their group as one person's do."""
    TRAIT = auto()
    """A feature, such as an exact income, that also shows which rows are one person's."""
    RARE = auto()
    """Repeated on a few rows each, which may be a person's, a household's or a street's."""
    DOUBTFUL = auto()
    """Handed out like an id, but it predicts the label like a rank."""


def identity(column: pd.Series, y: np.ndarray, pattern: np.ndarray) -> IdKind | None:
    """What the column's values name, or None if nothing. `y` and `pattern` are codes, -1 where blank."""
    rows = sample_rows(len(column), _SAMPLE)
    few = column.iloc[rows].dropna()
    numeric = pd.api.types.is_numeric_dtype(few) and not pd.api.types.is_complex_dtype(few)
    if few.nunique() < LEAST_VALUES or not (numeric or _is_words(few)):
        return None
    if numeric and not _is_whole(few):
        codes = pd.factorize(column.iloc[rows])[0]
        return _trait(column.to_numpy(float, na_value=np.nan)[rows], codes, np.where(codes < 0, -1, pattern[rows]))
    known = column.notna().to_numpy()
    column, y, pattern = column[known], y[known], pattern[known]
    codes = pd.factorize(column)[0]
    sizes = np.bincount(codes)
    if numeric:
        return _of_numbers(column, codes, sizes, y, pattern) or _trait(column.to_numpy(), codes, pattern)
    if len(sizes) < LEAST_RARE:
        return None
    if _are_persons(codes, pattern):
        return IdKind.PERSON
    if len(sizes) > (1 - NEGLIGIBLE) * len(codes):
        return IdKind.ROW
    rare = len(sizes) > len(codes) / 2 or sizes[sizes <= FEW_ROWS].sum() > (1 - NEGLIGIBLE) * len(codes)
    return IdKind.RARE if rare else None


def names_clusters(column: pd.Series, clusters: np.ndarray) -> bool:
    """Whether a column has one word, or one whole number that counts up, for each of many clusters."""
    rows = sample_rows(len(column), _SAMPLE)
    few, clusters = column.iloc[rows], pd.factorize(clusters[rows])[0]
    if clusters.max() < LEAST_RARE or clusters.max() + 1 == len(rows):
        return False
    if not np.array_equal(pd.factorize(few)[0], clusters):
        return False
    return _is_words(few) or (few.dtype.kind in "iu" and np.ptp(column.dropna()) < 2 * column.nunique())


def is_measurement_as_text(column: pd.Series, y: np.ndarray) -> bool:
    """Whether text is numbers but for a few cells, and those are fractions or predict the label, as ids do not."""
    rows = sample_rows(len(column), _SAMPLE)
    if pd.api.types.is_numeric_dtype(column):
        return False
    cells = column.iloc[rows].astype(object)
    numbers = pd.to_numeric(cells, errors="coerce")
    known = numbers.notna().to_numpy()
    if known.sum() <= cells.count() / 2:
        return False
    values, y = numbers[known].to_numpy(), y[rows][known]
    return not _is_whole(numbers[known]) or (known.sum() < cells.count() and _predicts(values, y))


def _is_whole(numbers: pd.Series) -> bool:
    values = numbers.to_numpy(dtype=float)
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def _is_words(values: pd.Series) -> bool:
    """Categories or text, other than dates."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return True
    return pd.api.types.infer_dtype(values) in ("string", "mixed", "mixed-integer") and not (
        values.astype(str).str.match(r"\d{4}-\d\d-\d\d").all()
    )


def _are_persons(codes: np.ndarray, pattern: np.ndarray) -> bool:
    """Whether rows with one value nearly always share their group, where chance would often part them."""
    codes, pattern = codes[pattern >= 0], pattern[pattern >= 0]
    if not len(codes):
        return False
    sizes, shares = np.bincount(codes), np.bincount(pattern) / len(pattern)
    repeats, counts = np.unique(sizes[sizes > 0], return_counts=True)
    by_chance = counts @ (1 - (shares ** repeats[:, None]).sum(axis=1))
    spread = sizes.sum() ** 2 / (sizes @ sizes) >= LEAST_PERSONS
    return bool(spread and by_chance >= LEAST_VALUES / 2 and mixed(codes, pattern).sum() <= NEGLIGIBLE * by_chance)


def _trait(values: np.ndarray, codes: np.ndarray, pattern: np.ndarray) -> IdKind | None:
    """The rows of one age also share their group, if the groups are bins of age."""
    return IdKind.TRAIT if _are_persons(codes, pattern) and not _is_binned(values, pattern) else None


def _of_numbers(
    column: pd.Series, codes: np.ndarray, sizes: np.ndarray, y: np.ndarray, pattern: np.ndarray
) -> IdKind | None:
    """Ids are handed out without replacement, and measurements are not.

    Independent draws give at least half as many ties as pairs at any one distance (by Cauchy-Schwarz). So
    many equal steps and no ties, other than one person's rows, show a serial number.
    """
    ties = len(codes) - len(sizes)
    persons = ties > 0 and _are_persons(codes, pattern)
    rare = len(sizes) >= LEAST_RARE and np.median(sizes) <= FEW_ROWS
    if not persons and not rare and ties:
        return None
    first = np.unique(codes, return_index=True)[1]
    values, y = column.to_numpy()[first], y[first]
    steps = np.unique(np.diff(np.sort(values)), return_counts=True)[1].max()
    index = column.index[first]  # which recalls the order of rows that were shuffled
    in_order = _in_order(column.to_numpy()) or (index.dtype.kind in "iu" and _in_order(values[index.argsort()]))
    if persons and not in_order and _is_binned(values, pattern[first]):
        return None
    if persons:  # two persons with one value show when their groups differ
        ties = mixed(codes[pattern >= 0], pattern[pattern >= 0]).sum()
    if ties > NEGLIGIBLE * steps / 2:  # a measurement, unless it counts off short runs of rows
        counts_off = in_order and steps > IN_ORDER * len(values) and _is_even(column.to_numpy())
        return IdKind.RARE if counts_off and not _predicts(values, y) else None
    found = IdKind.PERSON if persons else IdKind.ROW
    if steps >= min(LEAST_STEPS, len(values) / 2):
        # The label follows the numbers exactly if the file was sorted by it, and shuffled later.
        return found if in_order or _is_binned(values, y) or not _predicts(values, y) else IdKind.DOUBTFUL
    if len(values) >= LEAST_TESTED and _is_even(values):  # drawn at random from a wide range
        return found if not _predicts(values, y) else IdKind.DOUBTFUL if in_order else None
    return None


def _in_order(values: np.ndarray) -> bool:
    moves = values[1:] != values[:-1]
    rising = (values[1:] > values[:-1])[moves].mean()
    return bool(max(rising, 1 - rising) >= IN_ORDER)


def _is_binned(values: np.ndarray, codes: np.ndarray) -> bool:
    """Whether each code holds one stretch of the values."""
    codes = codes[np.argsort(values)]
    codes = codes[codes >= 0]
    return bool(np.count_nonzero(np.diff(codes)) < len(np.unique(codes)))


def _is_even(values: np.ndarray) -> bool:
    sample = values[sample_rows(len(values), LEAST_TESTED)].astype(float)
    return bool(stats.kstest(sample, stats.uniform(sample.min(), np.ptp(sample)).cdf).pvalue > SIGNIFICANCE)


def _predicts(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether the label differs between the tenths of the values, by more than chance and enough to matter."""
    counts = contingency((stats.rankdata(values, "ordinal").astype(int) - 1) * _BINS // len(values), y)
    if min(counts.shape) < 2:
        return False
    balanced = counts / counts.sum(axis=0) * counts.sum() / counts.shape[1]
    return bool(stats.chi2_contingency(counts).pvalue < SIGNIFICANCE and explained(balanced) > LEAST_EFFECT)
