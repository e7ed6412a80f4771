"""A mixture is one audit, written down as data: its rows, its forms of group, its policy and its options."""

import os
from dataclasses import dataclass, field

import pandas as pd

# The default keeps both suites under 40 seconds together, on one core.
MIXTURES = int(os.environ.get("FAIRFRONT_MIXTURES", "48"))

PARITY = "demographic_parity"
SCORE_CRITERIA = ("score_parity", "mean_parity")
LABEL_CRITERIA = (
    "equalized_odds",
    "true_positive_rate_parity",
    "false_positive_rate_parity",
    "predictive_parity",
    "error_parity",
)


@dataclass(frozen=True)
class Labels:
    """An attribute whose column, of the same name, holds each row's group."""


@dataclass(frozen=True)
class Members:
    """An attribute of overlapping groups, with one column for each."""

    columns: tuple
    threshold: float = 0.5
    background: bool = False


@dataclass(frozen=True)
class Chances:
    """An attribute whose groups are known as probabilities, with one column for each."""

    columns: tuple


@dataclass(frozen=True)
class Rule:
    """The fields of one `Constraint`. `on` and `reference` hold one item for each attribute."""

    criterion: str
    on: tuple
    within: str | None = None
    reference: tuple | None = None
    max_gap: float | None = None
    min_ratio: float | None = None
    max_unknown: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def has_tolerance(self):
        return any(limit is not None for limit in (self.max_gap, self.min_ratio, self.at_least, self.at_most))


@dataclass
class Mixture:
    """One audit to run.

    Attributes:
        seed: The seed that draws this mixture again.
        task: "binary", "multiclass" or "regression".
        entry: "library", "csv", "parquet" or "front".
        blanks: How the library is given a missing value: "nan", "none" or "masked".
        attributes: The form of each attribute, by name.
        rules: The policy.
        options: Keyword arguments of `audit` that are not columns.
        models: A model's columns are `MODEL_prediction`, `MODEL_score` or both.
        rows: The columns of the attributes and models, and any of `label`, `weight`, `person` and `period`.
    """

    seed: int
    task: str
    entry: str
    blanks: str = "nan"
    attributes: dict = field(default_factory=dict)
    rules: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    models: tuple = ("first",)
    rows: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def confidence(self):
        return self.options.get("confidence", 0.95)

    def forms(self, rule):
        """Return the classes of the attributes that a rule is on."""
        return {type(self.attributes[name]) for name in rule.on}

    def describe(self):
        return f"{self!r}\n{len(self.rows)} rows of {list(self.rows.columns)}"
