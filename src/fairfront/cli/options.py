"""The groups of options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


@Parameter(name="*", group="Labels and groups")
@dataclass(frozen=True, kw_only=True)
class Columns:
    policy: Path | None = None
    """A TOML file of [[constraint]] tables, and of settings such as favorable and bins."""
    label: str | None = None
    """The column of true labels. An audit and drivers can do without it."""
    label_threshold: float | None = None
    """Labels that are numbers, such as shares of raters, are positive from this one up."""
    task: Literal["binary", "multiclass", "regression"] | None = None
    """What a label of more than two numbers is."""
    group: list[str] | None = None
    """A column of groups. Repeat it for intersections."""
    each: list[str] | None = None
    """A column of groups with a constraint of its own. Repeat it, or separate names with commas."""
    reference: list[str] | None = None
    """The group that the others are compared with, as M or sex=M. Repeat it for each column."""
    within: str | None = None
    """A column whose values are compared apart, such as the job or the product."""
    unknown: list[str] | None = None
    """A value that means no group, such as Declined. Repeat it."""
    max_unknown: float | None = None
    """The largest share of the rows that may be in no group. Past it, no tolerance is met."""
    probability: list[str] | None = None
    """The columns with the chance of being in each group, as p_white,p_black. Beside other attributes, name it:
    race=p_white,p_black."""
    membership: list[str] | None = None
    """The columns that say who is in each group, as cats,dogs or topic=cats,dogs. These groups may overlap."""
    background: bool = False
    """Make the rows that are known to be in no --membership a group of their own."""
    positive: list[str] | None = None
    """The positive label. Repeat it if several count as positive."""
    weight: str | None = None
    """A column of sample weights."""
    cluster: str | None = None
    """The column of the person, patient or account of each row, whose rows are not independent."""
    offset: str | None = None
    """For a front: the column that is added to each row's score, on the link's scale."""
    exposure: str | None = None
    """Instead, the column whose logarithm is added, such as the years insured."""
    independent: bool = False
    """The rows are independent, even if they look like copies or like one person's."""
    assume: list[str] | None = None
    """A statement that settles a check's doubt, such as split_by_time. Each refusal names its own. Repeat it."""
    bins: list[str] | None = None
    """Edges that cut a numeric group column, as 25,60 or age=25,60."""
    min_group_size: float | None = None
    """Groups with fewer rows are merged, or left out. A size under 1 is a share of the rows."""
    small_groups: Literal["merge", "drop"] | None = None
    """What happens to groups under --min-group-size. By default they are merged."""
    constraints: list[str] | None = None
    """The criterion; repeat it for several. By default equalized_odds, demographic_parity without labels, and
    score_parity for a regression."""
    drop_label: list[str] | None = None
    """Leave out the rows with this label, such as withdrawn. Repeat it."""
    drop: list[str] | None = None
    """A column that is not a feature. Repeat it, or separate names with commas."""
    keep: list[str] | None = None
    """A column to use although it looks like a group or an id. Repeat it, or separate names with commas."""


@Parameter(name="*", group="Reading files")
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    columns: str | None = None
    """Names for a file that has no header, separated by commas."""
    categorical: list[str] | None = None
    """A column whose numbers are codes. Repeat it, or separate names with commas."""
    numeric: list[str] | None = None
    """A column of numbers, even if they look like codes."""
    date: list[str] | None = None
    """A column of dates, even if they look like numbers (20240131)."""
    date_format: list[str] | None = None
    """How dates are written, as COLUMN=FORMAT or as FORMAT for all: strptime's codes, such as %d%m%Y; excel or
    excel_1904 for a spreadsheet's serial numbers; or unix, unix_ms, unix_us or unix_ns. Repeat it."""
    missing: list[str] | None = None
    """What marks a missing value, as MARKER in any column or as COLUMN=MARKER. Repeat it."""
    merge_spellings: bool = False
    """Read codes that differ only in case, such as m and M, as one value."""
    footer: int | None = None
    """How many rows at the end are not data, where the file leaves it unclear."""
    sheet: str | None = None
    """The sheet of a spreadsheet."""
    encoding: str | None = None
    """The text encoding, if it is guessed wrongly."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file leaves it unclear."""
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    """The order of day and month, where the file leaves it unclear."""
    last_year: int | None = None
    """The last year that two digits can mean: with 2030, 31 is 1931."""


@Parameter(name="*", group="Tolerance")
@dataclass(frozen=True, kw_only=True)
class Wanted:
    max_gap: float | None = None
    """The largest gap allowed, in every constraint."""
    min_ratio: float | None = None
    """The least ratio allowed between groups' rates of the favourable outcome, such as 0.8. Without --favorable, it is
    between the rates or the means of --constraints."""
    at_least: float | None = None
    """The floor in every group, for --constraints such as true_positive_rate or worst_group_accuracy."""
    at_most: float | None = None
    """The ceiling in every group, for --constraints such as false_positive_rate or calibration_error."""
    favorable: str | None = None
    """The label that people want."""
    confidence: str | None = None
    """How sure to be that the tolerance holds, or 'none' to trust the plain estimate. By default 0.95."""

    @property
    def has_tolerance(self) -> bool:
        return any(own is not None for own in (self.max_gap, self.min_ratio, self.at_least, self.at_most))

    @property
    def has_only_ratio(self) -> bool:
        return self.min_ratio is not None and self.max_gap is None


@Parameter(name="*", group="Report")
@dataclass(frozen=True, kw_only=True)
class Wording:
    title: str | None = None
    """The report's heading."""
    name_label: str | None = None
    """What is predicted, in words. By default, the label column's name."""
    name_outcome: list[str] | None = None
    """Words for a label, such as 0=approved. Repeat it."""
    name_group: list[str] | None = None
    """Words for a group, such as F=Women, or sex:1=Women. Repeat it."""
    metadata: list[str] | None = None
    """A fact for the top of the report, such as Version=3. Repeat it."""


@Parameter(name="*", group="Search")
@dataclass(frozen=True, kw_only=True)
class Searching:
    holdout: Path | None = None
    """A file of rows that only certify and report."""
    threshold: float | None = None
    """The probability above which a decision is positive. By default 0.5, or a fitted model's own."""
    favorable_rate: float | None = None
    """Instead, give the favourable outcome to this share of rows, at every point."""
    objective: Literal["accuracy", "balanced_accuracy"] | None = None
    """What to keep high."""
    costs: str | None = None
    """Instead, keep costs low: those of a false positive and a false negative, such as 1,5. Either may be a column."""
    correction_features: list[str] | None = None
    """The only columns that a correction may read. Repeat it, or separate names with commas."""
    monotone: list[str] | None = None
    """The way that predictions must go as a column rises, such as income=1 or debt=-1. Repeat it."""
    seed: int = 0
    """Seeds the split and the search."""
    all: bool = False
    """Print every point, and not a few."""


@Parameter(name="*", group="Offsets")
@dataclass(frozen=True, kw_only=True)
class Offsets:
    offset: str | None = None
    """The column that is added to each row's score. By default, the one that the front was made with."""
    exposure: str | None = None
    """Instead, the column whose logarithm is added."""


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelFile:
    model: Path | None = None
    """A fitted model: a LightGBM, XGBoost, CatBoost or skops file."""
    allow_pickle: bool = False
    """Read a pickled --model (.pkl, .joblib, .pt). That runs whatever code it holds."""
