"""An audit's options, and how they read columns of labels, decisions, scores and periods."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.auditing.audit import Audit
from fairfront.auditing.predictions import Predictions, measure, outcome_kinds, with_cheap_kinds
from fairfront.core.columns import as_numbers, distinct, plain
from fairfront.core.constraints import DECISIONS, as_constraints
from fairfront.core.groups import Grouping
from fairfront.core.labels import (
    CLEAR_LEAN,
    CONTRARY_LEAN,
    contrary_scores,
    encode_decisions,
    label_name,
    lean,
    read_target,
)
from fairfront.core.moments import Mass
from fairfront.core.policy import read_policy
from fairfront.core.target import Binary, Target
from fairfront.errors import InputError, check_between, check_choice, listing

_HIDDEN_SHARE = 0.1
"""Labels that are this much rarer after one decision than after the other are exceptions, and no sample of it."""
_LEAST_DECIDED = 20
"""With fewer rows of either decision, their labels may be missing by chance."""
SELECTIVE_LABELS = (
    "Labels are known after one of the two decisions only, so error rates cannot be measured: among the labelled "
    "rows they would be the same in every group, however the decisions fall."
)


@dataclass(frozen=True)
class Request:
    """The options of `audit`."""

    constraints: Any = None
    pos_label: Any = None
    favorable: Any = None
    threshold: Any = None
    inclusive: bool = False
    label_threshold: float | None = None
    confidence: float = 0.95
    grouping: Grouping = field(default_factory=Grouping)
    task: str | None = None

    def audit(
        self,
        truth: pd.Series | None,
        predicted: pd.Series | None,
        y_score: pd.DataFrame | None,
        sensitive_features: Any,
        mass: Mass,
        by: pd.Series | None = None,
    ) -> Audit:
        """Each row may stand for many, as `mass` says: a large file is summed as it is read."""
        check_between("confidence", self.confidence, 0.5, 1)
        rows, notes, rule = self._predictions(truth, predicted, y_score, mass)
        target, present = rows.target, rows.present
        if not present.any():
            raise InputError("Every decision is missing.")
        default = "equalized_odds" if target.is_labelled(rows.y).any() else "demographic_parity"
        constraints = as_constraints(self.constraints, "score_parity" if rows.decisions is None else default)
        if self.favorable is not None:
            target.favored(self.favorable)
        groups, comparisons, on_groups = read_policy(
            constraints, self.grouping, sensitive_features, mass.rows * present, mass.clusters, self.favorable
        )
        kinds = outcome_kinds(constraints, target, rows.values is not None)
        if rows.values is not None and np.isnan(rows.values[present]).any():
            if kinds:
                raise InputError(
                    f"y_score is missing on {np.isnan(rows.values[present]).sum():,} rows that have a decision."
                )
        elif rows.values is not None:
            kinds = with_cheap_kinds(kinds, groups[0], mass)

        def measured(chosen: np.ndarray, **details: Any) -> Audit:
            some = np.flatnonzero(chosen & present)
            at: Any = slice(None) if len(some) == len(present) else some
            details |= {"confidence": self.confidence, "missing_decision": int(mass.rows[chosen & ~present].sum())}
            return measure(
                [own.take(at) for own in groups], comparisons, rows.take(at), mass.take(at), kinds, **details
            )

        codes, names = (present, []) if by is None else periods_of(by)
        if empty := [names[code] for code in np.flatnonzero(np.bincount(codes, present)[: len(names)] == 0)]:
            raise InputError(f"Every decision is missing in {listing(empty)}. Leave those rows out, or fill them in.")
        periods = {name: measured(codes == code) for code, name in enumerate(names)}
        result = measured(np.ones(len(present), dtype=bool), notes=on_groups + notes)
        for part in result.parts:
            if self.constraints is not None or not result.has_labels:
                part.cell_rates()  # refuses a criterion that cannot be measured
        return replace(result, periods=periods, label=label_name(truth), rule=rule)

    def _predictions(
        self, truth: pd.Series | None, predicted: pd.Series | None, y_score: pd.DataFrame | None, mass: Mass
    ) -> tuple[Predictions, list[str], str]:
        """The rows in the target's codes, notes, and where any scores were cut."""
        if self.task == "regression":
            labels = pd.Series(np.nan, range(len(mass.rows))) if truth is None else truth
            target = read_target(labels, self.pos_label, self.label_threshold, self.task)
            values = as_numbers(y_score if predicted is None else predicted, "y_pred")
            if np.isinf(values).any():
                raise InputError("y_pred holds infinite values.")
            return Predictions(target, target.encode(labels, "y_true"), None, values), [], ""
        labels, scores, rule = _labels(truth, predicted, self.task), None, ""
        target = read_target(labels, self.pos_label, self.label_threshold, self.task)
        y = np.full(len(mass.rows), -1, np.int8) if truth is None else target.encode(truth, "y_true")
        if not isinstance(target, Binary):
            decisions = _likeliest(target, y_score) if predicted is None else target.encode(predicted, "y_pred")
            return Predictions(target, y, decisions, None), [], ""
        if y_score is not None:
            target, scores = self._oriented(target, y_score, y, mass, decides=predicted is None)
        elif truth is None and target.assumed and self.favorable is not None:  # to be selected is to get that outcome
            target = Binary(target.classes, target.code(self.favorable, "favorable"))
        if predicted is not None:
            decisions = encode_decisions(target, predicted, "y_pred", distinct(labels)[1] if target.merged else [])
        else:
            assert scores is not None
            if (cut := self._cut(scores, mass, target)) is None:
                return Predictions(target, y, None, scores), [], ""
            above, side = (scores >= cut, "of at least") if self.inclusive else (scores > cut, "above")
            rule = f"A score {side} {cut:g}{', the median,' * (self.threshold == 'median')} is a positive decision."
            decisions = np.where(np.isnan(scores), -1, above == target.positive_code)
        if _labelled_by_decision(y, decisions, mass):
            return Predictions(target, np.full_like(y, -1), decisions, scores), [SELECTIVE_LABELS], rule
        return Predictions(target, y, decisions, scores), [], rule

    def _oriented(
        self, target: Binary, y_score: pd.DataFrame, y: np.ndarray, mass: Mass, decides: bool
    ) -> tuple[Binary, np.ndarray]:
        """The scores of the positive label. Where nobody named it, it is the one that they are clearly higher for."""
        both = y_score.shape[1] == 2
        if both and all(name in target.classes for name in y_score.columns) and target.classes != [0, 1]:
            return target, as_numbers(y_score[target.pos_label], "y_score")
        scores = as_numbers(y_score.iloc[:, 1] if both else y_score, "y_score")
        if np.isinf(scores).any():
            raise InputError("y_score holds infinite values.")
        if both:  # as `predict_proba` orders them
            second = target.classes.index(max(target.classes, key=lambda label: (isinstance(label, str), label)))
            scores = scores if second == target.positive_code else as_numbers(y_score.iloc[:, 0], "y_score")
        towards_second = lean(np.nan_to_num(scores), y, mass.rows * ~np.isnan(scores))
        towards_positive = towards_second if target.positive_code else -towards_second
        if target.assumed and not both:
            if abs(towards_positive) < CLEAR_LEAN:
                target.require_positive("What the scores mean")
            return replace(target, positive_code=int(towards_positive > 0)), scores
        if decides and towards_positive < -CONTRARY_LEAN:
            raise contrary_scores(target.pos_label, target.classes[1 - target.positive_code])
        return target, scores

    def _cut(self, scores: np.ndarray, mass: Mass, target: Binary) -> float | None:
        """None if there is no threshold, and no constraint needs one."""
        low, high = np.nanmin(scores, initial=np.inf), np.nanmax(scores, initial=-np.inf)
        if self.threshold is None and (low < 0 or high > 1):
            if all(c.kind(target) != DECISIONS for c in as_constraints(self.constraints, "demographic_parity")):
                return None
            raise InputError(
                f"y_score runs from {low:g} to {high:g}, so it does not hold probabilities. "
                'Say where it is cut with threshold= (--threshold): a number, or "median".'
            )
        threshold = 0.5 if self.threshold is None else self.threshold
        if isinstance(threshold, str):
            check_choice("threshold", threshold, ["median"])
            threshold = median(scores, mass.weight)
        else:
            check_between("threshold", threshold, *((0, 1) if 0 <= low < high < 1 else (-np.inf, np.inf)))
        return threshold


def median(scores: np.ndarray, weights: np.ndarray) -> float:
    """Midway between the two middle scores, if there are two."""
    known = ~np.isnan(scores) & (weights > 0)
    if not known.any():
        return np.nan
    sides = (
        sign * np.quantile(sign * scores[known], 0.5, weights=weights[known], method="inverted_cdf") for sign in (1, -1)
    )
    return float(sum(sides) / 2)


def periods_of(by: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """In the order of their categories, numbers or dates; words stay in the order in which they come."""
    if blank := int(by.isna().sum()):
        raise InputError(f"by is missing on {blank:,} rows. Give them a period, or leave them out.")
    limits.check_limit(by.nunique(), limits.PERIODS, "periods", 'Pass months, as dates.dt.to_period("M"), not dates.')
    dated = by.dtype == "category" or by.drop_duplicates().astype(str).str.match(r"\d{4}\b|-?[\d.]+$").all()
    codes, names = pd.factorize(by, sort=bool(dated))
    return codes, [plain(name) for name in (names.astype(str) if isinstance(names, pd.DatetimeIndex) else names)]


def _likeliest(target: Target, y_score: Any) -> np.ndarray:
    """Its columns are named by class, or are in the classes' sorted order."""
    if y_score.shape[1] != len(target.classes):
        raise InputError(
            f"With {len(target.classes)} classes, y_score needs one column for each. If it scores some of them against "
            "the rest, list those in pos_label= (--positive, repeated)."
        )
    named = set(y_score.columns) == set(target.classes)
    scores = (y_score[target.classes] if named else y_score).to_numpy(dtype=float, na_value=np.nan)
    order = np.arange(len(target.classes)) if named else np.argsort(target.classes)
    return np.where(np.isnan(scores).any(axis=1), -1, order[scores.argmax(axis=1)])


def _labelled_by_decision(y: np.ndarray, decisions: np.ndarray, mass: Mass) -> bool:
    """Whether one decision hides the label, as declining a loan does."""
    if y.min() >= 0:
        return False
    rows, labelled = (np.bincount(decisions + 1, mass.rows * part, 3)[1:] for part in (1, y >= 0))
    shares = labelled / np.maximum(rows, 1)
    return bool(rows.min() >= _LEAST_DECIDED and shares.min() < _HIDDEN_SHARE * shares.max())


def _labels(truth: pd.Series | None, predicted: pd.Series | None, task: str | None) -> pd.Series:
    """The distinct labels. Where the true ones are one word or none, the decisions show the rest."""
    values = pd.Series([] if truth is None else truth.unique())
    if task == "multiclass" and predicted is not None:
        return pd.Series([*values, *predicted.unique()])
    known = distinct(values)[1] if values.nunique() < 2 else None
    if known is None or (known and set(known) <= {0, 1}):
        return values
    if predicted is None:
        return values if known else pd.Series([0, 1])
    decided = pd.Series(predicted.unique())
    scored = pd.api.types.is_float_dtype(decided) and decided.nunique() > 2  # refused later, as scores
    return pd.Series([0, 1] if scored else [*known, *decided])
