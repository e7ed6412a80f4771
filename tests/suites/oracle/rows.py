"""The oracle's reading of a mixture: plain arrays of weights, labels, decisions and scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass
class Measured:
    """The rows that have weight, as one model treats them. Each array has one item a row.

    Attributes:
        table: The mixture's columns.
        weight: The weights, or ones.
        score: The scores or the predicted numbers, or None.
        number: A regression's labels, or None.
        labels: For each class, whether it is the label: 1, 0 or NaN. A binary task has the one class None.
        decisions: The same, for decisions.
        decided: Whether the row has a decision, or a predicted number.
        labelled: Whether the row has a label.
        precision_labels: Where labels are selective, those that precision is still measured on.
    """

    table: pd.DataFrame
    weight: np.ndarray
    score: np.ndarray | None
    number: np.ndarray | None
    labels: dict
    decisions: dict
    decided: np.ndarray
    labelled: np.ndarray
    precision_labels: dict | None = None

    def labels_for(self, rate):
        if rate == "precision" and self.precision_labels is not None:
            return self.precision_labels
        return self.labels


def read(mixture, model):
    table = mixture.rows
    if "weight" in table:
        table = table[table["weight"] > 0]
    blank = pd.Series(np.nan, index=table.index)
    weight = table.get("weight", blank.fillna(1)).to_numpy()
    label = table.get("label", blank)
    prediction = table.get(f"{model}_prediction")
    labelled = label.notna().to_numpy()

    if mixture.task == "regression":
        score = prediction.to_numpy(dtype=float)
        return Measured(table, weight, score, label.to_numpy(dtype=float), {}, {}, ~np.isnan(score), labelled)

    if mixture.task == "multiclass":
        classes = sorted({*prediction.dropna().convert_dtypes(), *label.dropna().convert_dtypes()})
        labels = {each: _indicator(label, label == each) for each in classes}
        decisions = {each: _indicator(prediction, prediction == each) for each in classes}
        return Measured(table, weight, None, None, labels, decisions, prediction.notna().to_numpy(), labelled)

    score = None
    if f"{model}_score" in table:
        score = table[f"{model}_score"].to_numpy(dtype=float)
    if prediction is None:
        decision = _cut(score, weight, mixture.options)
    else:
        decision = _indicator(prediction, prediction == positive_outcome(mixture.options))
    labels = {None: _indicator(label, _is_positive_label(label, mixture.options))}
    return Measured(table, weight, score, None, labels, {None: decision}, ~np.isnan(decision), labelled)


def positive_outcome(options):
    """Return the positive decision. It is 1 where several labels were merged."""
    pos_label = options.get("pos_label", 1)
    if isinstance(pos_label, list):
        return 1
    return pos_label


def _is_positive_label(label, options):
    if "label_threshold" in options:
        return label >= options["label_threshold"]
    return label.isin(np.atleast_1d(options.get("pos_label", 1)))


def _indicator(column, is_true):
    return np.where(pd.isna(column), np.nan, is_true)


def _cut(score, weight, options):
    threshold = options.get("threshold", 0.5)
    if isinstance(threshold, str):
        known = ~np.isnan(score)
        threshold = _median(score[known], weight[known])
    if options.get("inclusive"):
        return _indicator(score, score >= threshold)
    return _indicator(score, score > threshold)


def _median(values, weights):
    if np.all(weights == 1):
        return np.median(values)
    order = np.argsort(values)
    reaches_half = np.cumsum(weights[order]) >= weights.sum() / 2
    return values[order][reaches_half][0]


def labels_positive_decisions(rows, among):
    """Say whether, among these rows, nine in ten of each class's positive decisions have a label, by weight."""
    positives = [rows.weight * (among & (decision == 1)) for decision in rows.decisions.values()]
    return all(weight @ rows.labelled >= 0.9 * weight.sum() for weight in positives)


def has_selective_labels(rows, among):
    """Say whether, among these rows, labels are known after one decision and after no other."""
    for decision in rows.decisions.values():
        for value in (0, 1):
            # With several classes, "not this class" is more than one decision.
            if value == 0 and len(rows.decisions) > 1:
                continue
            after_this = among & (decision == value)
            after_others = among & (decision == 1 - value)
            if rows.labelled[after_this].any() and after_others.any() and not rows.labelled[after_others].any():
                return True
    return False
