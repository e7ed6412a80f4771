"""Finding the columns that name a row or a person, from their values alone.

Throughout, `y` holds each row's label code and `pattern` its group code, with -1 for a blank.
"""

from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy import stats

from fairfront.core.coding import examples_of
from fairfront.data.checks.association import contingency, explained, mixed
from fairfront.data.rows import sample_rows

LEAST_VALUES = 20
"""Fewer distinct numbers may well be consecutive by chance."""
LEAST_RARE = 50
"""A column with fewer values is a list of categories, even in a small table."""
LEAST_PERSONS = 90
"""Persons take this many values of even size. Ages and finer groupings, whose rows also share a group, take fewer."""
LEAST_TEXT_IDS = 200
"""Words with fewer values may be schools or occupations, so they are ids only if each has a few rows of one group."""
FEW_ROWS = 10
"""Words that most rows share with no more rows than this teach a model nothing, and may each be one person's."""
LEAST_STEPS = 60
"""So many equal steps between sorted values imply about 30 ties in a measurement, which then cannot have none."""
NEGLIGIBLE = 0.05
"""Of the ties that chance would give, the share that mistakes in the records may explain."""
_EVEN_ROWS = 1_000
"""So many values show whether a column is spread evenly."""
LEAST_EFFECT = 0.02
"""The share of a balanced label's variance that makes a column matter: an AUC near 0.58. Drift gives ids less."""
SIGNIFICANCE = 1e-3
"""The level of the tests for an even spread and for an effect. It is small, as every column is tried."""
IN_ORDER = 0.9
"""The share of rows that must follow the one before. Files that were joined end to end start again at times."""
MOST_OUTSTANDING, CLIFF, LEAST_OUTSTANDING_ROWS = 20, 4, 30
"""Among ids, so many values may stand out, as placeholders do, by having so many times the rows of any other value,
and so many rows. Real counts fall off more gently, even by Zipf's law."""
MOST_PLACEHOLDERS, MOST_UNKNOWN = 3, 0.8
"""With more such values, or on more of the rows, a column is a list of categories unless its others are persons."""
LEAST_MIXING = 0.25
"""A placeholder's rows are strangers', so they differ in group at least this share as often as chance has it."""
_SAMPLE_ROWS = 5_000
"""A sample of this size rules out most columns, which then need not be read in full."""
_DECILES = 10
_UNIT = r"^[^\d\s]+ (?=-?\d+\.\d+$)|(?<=\d) [^\d\s]+$"
"""A word before a fraction, as in "Rp 12.50", or after any number, as in "70 kg"."""
_AMOUNT = r"-?[$¢-¥₠-⃀] ?-?\d[\d,. ]*|-?\d[\d,. ]* ?[%$¢-¥₠-⃀]|-?\d{1,3}(,\d{3})+(\.\d+)?|-?\d[\d.]*,\d+"
"""A number with a currency sign, a percent sign, commas between its thousands, or a decimal comma."""
_DATE = r"(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4})([ T]\d\d?:.*)?"


class IdKind(Enum):
    """What the values of a column name."""

    ROW = auto()
    """Each row has its own value."""
    PERSON = auto()
    """Values repeat, on rows that share their group as one person's do."""
    TRAIT = auto()
    """A feature, such as an exact income, that also shows which rows are one person's."""
    RARE = auto()
    """Values repeat on a few rows each, which may be a person's, a household's or a street's."""
    ROW_OR_RANK = auto()
    """Values are handed out like an id, but predict the label like a rank."""
    RARE_OR_CATEGORY = auto()
    """Words repeat on a few rows each, but predict the label like a postcode."""


def identity(column: pd.Series, y: np.ndarray, pattern: np.ndarray) -> IdKind | None:
    """What the column's values name, or None if nothing. Placeholders and other outstanding values have no say."""
    outstanding = outstanding_codes(column)
    is_usual = outstanding < 0
    if is_usual.all():
        return _identity(column, y, pattern)
    kind = _identity(column[is_usual], y[is_usual], pattern[is_usual])
    if kind in (None, IdKind.PERSON, IdKind.TRAIT):
        return kind
    # The outstanding values may be real ones, as "unemployed" is among employers, or 0 among amounts.
    if outstanding.max() >= MOST_PLACEHOLDERS or np.mean(~is_usual) > MOST_UNKNOWN:
        return None
    counts = contingency(outstanding + 1, y)
    if min(counts.shape) < 2 or stats.chi2_contingency(counts).pvalue > SIGNIFICANCE:
        return kind
    return None if pd.api.types.is_numeric_dtype(column) else IdKind.RARE_OR_CATEGORY


def without_placeholders(ids: pd.Series, pattern: np.ndarray) -> pd.Series:
    """The ids, with a blank for each value such as "UNKNOWN" or 0. A busy person's rows share a group, and stay."""
    outstanding = outstanding_codes(ids)
    is_placeholder = np.zeros(len(ids), dtype=bool)
    has_group = pattern >= 0
    for code in range(outstanding.max(initial=-1) + 1):
        own = pattern[has_group & (outstanding == code)]
        if len(own):
            usual = np.bincount(own).argmax()
            are_strangers = np.mean(own != usual) > LEAST_MIXING * np.mean(pattern[has_group] != usual)
            is_placeholder |= are_strangers & (outstanding == code)
    return ids.astype(object).mask(is_placeholder) if is_placeholder.any() else ids


def outstanding_codes(column: pd.Series) -> np.ndarray:
    """A code for each of the few values that have far more rows than any of many others, and -1 for those others."""
    found = np.full(len(column), -1)
    codes, values = pd.factorize(column.iloc[sample_rows(len(column), _SAMPLE_ROWS)])
    if len(values) < LEAST_RARE:
        return found
    sizes = np.bincount(codes[codes >= 0])
    largest = np.argsort(-sizes)[: MOST_OUTSTANDING + 1]
    own, next_size = sizes[largest[:-1]], sizes[largest[1:]]
    cliffs = np.flatnonzero((own >= CLIFF * next_size) & (own >= LEAST_OUTSTANDING_ROWS))
    for code, place in enumerate(largest[: cliffs.max(initial=-1) + 1]):
        found[column.isin([values[place]]).to_numpy(dtype=bool)] = code
    return found


def _identity(column: pd.Series, y: np.ndarray, pattern: np.ndarray) -> IdKind | None:
    rows = sample_rows(len(column), _SAMPLE_ROWS)
    sample = column.iloc[rows].dropna()
    is_numeric = pd.api.types.is_numeric_dtype(sample) and not pd.api.types.is_complex_dtype(sample)
    value_count = sample.nunique()
    if value_count < LEAST_VALUES or not (is_numeric or _is_words(sample)):
        return None
    if value_count < LEAST_PERSONS and len(sample) > 2 * FEW_ROWS * value_count:  # too few values, on too many rows
        return None
    if is_numeric and not _is_whole(sample):  # fractions are no ids, and the sample shows whether they are a trait
        values = column.to_numpy(float, na_value=np.nan)[rows]
        codes = pd.factorize(column.iloc[rows])[0]
        return _trait(values, codes, np.where(codes < 0, -1, pattern[rows]))

    known = column.notna().to_numpy()
    column = column[known]
    y = y[known]
    pattern = pattern[known]
    codes = pd.factorize(column)[0]
    if not is_numeric:
        return _identity_of_words(codes, y, pattern)
    found = _identity_of_numbers(column, codes, y, pattern)
    if found is not None:
        return found
    return _trait(column.to_numpy(), codes, pattern)


def names_clusters(column: pd.Series, clusters: np.ndarray) -> bool:
    """Whether a column has one word, or one whole number that counts up, for each of many clusters."""
    rows = sample_rows(len(column), _SAMPLE_ROWS)
    sample = column.iloc[rows]
    cluster_codes = pd.factorize(clusters[rows])[0]
    if cluster_codes.max() < LEAST_RARE or cluster_codes.max() + 1 == len(rows):
        return False
    if not np.array_equal(pd.factorize(sample)[0], cluster_codes):
        return False
    if _is_words(sample):
        return True
    if sample.dtype.kind not in "iu":
        return False
    fills_half_its_range = np.ptp(column.dropna()) < 2 * column.nunique()
    return bool(fills_half_its_range)


def is_measurement_as_text(column: pd.Series, y: np.ndarray) -> bool:
    """Whether text is numbers but for a few cells, and those are fractions or predict the label, as ids do not."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    rows = sample_rows(len(column), _SAMPLE_ROWS)
    cells = column.iloc[rows].astype(object)
    if _mostly_match(cells, _AMOUNT):
        return True
    numbers = pd.to_numeric(cells.astype(str).str.replace(_UNIT, "", regex=True), errors="coerce")
    is_number = numbers.notna().to_numpy()
    if is_number.sum() <= cells.count() / 2:
        return False
    numbers = numbers[is_number]
    if not _is_whole(numbers):
        return True
    has_words = pd.to_numeric(cells, errors="coerce").count() < cells.count()
    return has_words and _predicts(numbers.to_numpy(), y[rows][is_number])


def is_date_as_text(column: pd.Series) -> bool:
    """Whether text is dates in a form that leaves open which part is the day."""
    cells = column.iloc[sample_rows(len(column), _SAMPLE_ROWS)]
    return not pd.api.types.is_numeric_dtype(column) and _mostly_match(cells, _DATE)


def _mostly_match(cells: pd.Series, pattern: str) -> bool:
    return bool(cells.dropna().astype(str).str.strip().str.fullmatch(pattern).mean() > 0.5)


def _identity_of_words(codes: np.ndarray, y: np.ndarray, pattern: np.ndarray) -> IdKind | None:
    sizes = np.bincount(codes)
    nearly_all_rows = (1 - NEGLIGIBLE) * len(codes)
    if len(sizes) < LEAST_RARE:
        return None
    are_many = len(sizes) >= LEAST_TEXT_IDS
    are_rare = sizes[sizes <= FEW_ROWS].sum() > nearly_all_rows
    if _are_persons(codes, pattern, LEAST_RARE if are_rare else LEAST_PERSONS):
        return IdKind.PERSON if are_many or np.median(sizes) <= 2 * FEW_ROWS else IdKind.TRAIT
    if len(sizes) > nearly_all_rows:
        return IdKind.ROW
    if len(sizes) > len(codes) / 2:
        return IdKind.RARE
    if are_many and are_rare:
        return IdKind.RARE_OR_CATEGORY if _differs_by_value(codes, y) else IdKind.RARE
    return None


def _differs_by_value(codes: np.ndarray, y: np.ndarray) -> bool:
    """Whether the label differs between the values by more than chance, and enough to matter."""
    counts = contingency(codes, y)
    if min(counts.shape) < 2:
        return False
    return bool(stats.chi2_contingency(counts).pvalue < SIGNIFICANCE and explained(counts) > LEAST_EFFECT)


def _identity_of_numbers(column: pd.Series, codes: np.ndarray, y: np.ndarray, pattern: np.ndarray) -> IdKind | None:
    """Tell ids, which are handed out without replacement, from measurements, which are not.

    Independent draws give at least half as many ties as pairs at any one distance (by Cauchy-Schwarz). So
    many equal steps and no ties, other than one person's rows, show a serial number.
    """
    sizes = np.bincount(codes)
    ties = len(codes) - len(sizes)
    are_persons = ties > 0 and _are_persons(codes, pattern)
    are_rare = len(sizes) >= LEAST_RARE and np.median(sizes) <= FEW_ROWS
    if ties and not are_persons and not are_rare:
        return None

    # From here on, each distinct value is represented by its first row.
    first_rows = examples_of(codes)
    values = column.to_numpy()[first_rows]
    labels = y[first_rows]
    _, step_counts = np.unique(np.diff(np.sort(values)), return_counts=True)
    equal_steps = step_counts.max()
    in_order = _was_in_order(column, first_rows)

    if are_persons:
        if not in_order and _is_binned(values, pattern[first_rows]):
            return None
        has_group = pattern >= 0
        ties = mixed(codes[has_group], pattern[has_group]).sum()  # two persons with one value differ in group

    if ties > NEGLIGIBLE * equal_steps / 2:  # a measurement, unless it numbers short runs of rows
        numbers_runs = in_order and equal_steps > IN_ORDER * len(values) and _is_even(column.to_numpy())
        return IdKind.RARE if numbers_runs and not _predicts(values, labels) else None

    found = IdKind.PERSON if are_persons else IdKind.ROW
    is_serial = equal_steps >= min(LEAST_STEPS, len(values) / 2)
    if is_serial:
        # The label follows the numbers exactly if the file was sorted by it, and shuffled later.
        if are_persons or in_order or _is_binned(values, labels) or not _predicts(values, labels):
            return found
        return IdKind.ROW_OR_RANK
    return None


def _trait(values: np.ndarray, codes: np.ndarray, pattern: np.ndarray) -> IdKind | None:
    """`TRAIT` if the values point to persons. Bins of age do not, although the rows of one age share their bin."""
    if _are_persons(codes, pattern) and not _is_binned(values, pattern):
        return IdKind.TRAIT
    return None


def _are_persons(codes: np.ndarray, pattern: np.ndarray, least: int = LEAST_PERSONS) -> bool:
    """Whether rows with one value nearly always share their group, where chance would often part them."""
    has_group = pattern >= 0
    codes = codes[has_group]
    pattern = pattern[has_group]
    if not len(codes):
        return False
    sizes = np.bincount(codes)
    effective_values = sizes.sum() ** 2 / (sizes @ sizes)
    if effective_values < least:
        return False
    group_shares = np.bincount(pattern) / len(pattern)
    distinct_sizes, values_of_size = np.unique(sizes[sizes > 0], return_counts=True)
    chance_of_one_group = (group_shares ** distinct_sizes[:, None]).sum(axis=1)
    mixed_by_chance = values_of_size @ (1 - chance_of_one_group)
    if mixed_by_chance < LEAST_VALUES / 2:
        return False
    return bool(mixed(codes, pattern).sum() <= NEGLIGIBLE * mixed_by_chance)


def _is_whole(numbers: pd.Series) -> bool:
    values = numbers.to_numpy(dtype=float)
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def _is_words(values: pd.Series) -> bool:
    """Whether the values are categories or text, other than dates."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.infer_dtype(values) not in ("string", "mixed", "mixed-integer"):
        return False
    are_dates = values.astype(str).str.match(r"\d{4}-\d\d-\d\d").all()
    return not are_dates


def _was_in_order(column: pd.Series, first_rows: np.ndarray) -> bool:
    """Whether the values are sorted, or were before the rows were shuffled, as an integer index recalls."""
    values = column.to_numpy()
    if _is_in_order(values):
        return True
    index = column.index[first_rows]
    return index.dtype.kind in "iu" and _is_in_order(values[first_rows][index.argsort()])


def _is_in_order(values: np.ndarray) -> bool:
    """Whether nearly every change from one row to the next goes the same way."""
    changes = values[1:] != values[:-1]
    rising_share = (values[1:] > values[:-1])[changes].mean()
    return bool(max(rising_share, 1 - rising_share) >= IN_ORDER)


def _is_binned(values: np.ndarray, codes: np.ndarray) -> bool:
    """Whether each code holds one stretch of the values."""
    codes = codes[np.argsort(values)]
    codes = codes[codes >= 0]
    changes = np.count_nonzero(np.diff(codes))
    return bool(changes < len(np.unique(codes)))


def _is_even(values: np.ndarray) -> bool:
    """Whether the values could be uniform over their range."""
    sample = values[sample_rows(len(values), _EVEN_ROWS)].astype(float)
    uniform = stats.uniform(sample.min(), np.ptp(sample))
    return bool(stats.kstest(sample, uniform.cdf).pvalue > SIGNIFICANCE)


def _predicts(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether the label differs between the deciles of the values, by more than chance and enough to matter."""
    ranks = stats.rankdata(values, "ordinal").astype(int) - 1
    counts = contingency(ranks * _DECILES // len(values), y)
    if min(counts.shape) < 2:
        return False
    balanced = counts / counts.sum(axis=0) * counts.sum() / counts.shape[1]  # as if the labels were equally common
    return bool(stats.chi2_contingency(counts).pvalue < SIGNIFICANCE and explained(balanced) > LEAST_EFFECT)
