"""Options at the ends of their ranges, and in their shortest forms, do what the usual ones do."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from tests.optional import torch
from tests.support import PARITY, fitted, mlp, numbers, original

TRAINING, VALIDATION = numbers(3_000, 0), numbers(4_000, 1)
MODEL = LogisticRegression().fit(TRAINING.X, TRAINING.y)


def repaired(**options):
    options = {"validation": VALIDATION, "constraints": PARITY, "points": 2} | options
    return ff.repair(MODEL, TRAINING.X, TRAINING.y, sensitive_features=TRAINING.s, **options)


def test_the_only_step_of_a_path_closes_the_gap_whatever_the_costs():
    assert repaired(objective={"false_positive": 1, "false_negative": 3}).table.gap.min() < 0.08


def test_one_correction_feature_needs_no_list():
    alone, listed = repaired(correction_features=1), repaired(correction_features=[1])
    assert alone.table.equals(listed.table) and alone[0].search.settings["correction_features"] == ["1"]


def test_directions_of_zero_leave_the_default_model_as_it_is():
    X = pd.DataFrame(TRAINING.X, columns=list("abcde"))
    fronts = [ff.train(X, TRAINING.y, sensitive_features=TRAINING.s, monotone=own) for own in (None, {"a": 0})]
    assert np.array_equal(*(original(front).predict_proba(X) for front in fronts))


def test_new_rows_can_be_given_no_unknown_values():
    assert repaired(unknown=["x"]).with_holdout(numbers(2_000, 2), unknown=[]).record.grouping["unknown"] is None


def test_a_checkpoint_of_another_criterion_is_refused(tmp_path):
    options = {"method": "linear", "references": [(1, 1)], "fairness_scale": 1, "epochs": 1, "checkpoint": tmp_path}
    ff.train(*TRAINING[:2], sensitive_features=TRAINING.s, constraints="predictive_parity", **options)
    with pytest.raises(ff.InputError, match="other rows, settings"):
        ff.train(*TRAINING[:2], sensitive_features=TRAINING.s, constraints="false_omission_rate_parity", **options)


def test_a_new_dataset_with_the_same_labels_is_accepted_once_it_is_stated_to_be_new():
    def sorted_by_label(seed):
        part = numbers(2_000, seed)
        rows = np.concatenate([np.flatnonzero(part.y == label)[:400] for label in (0, 1)])
        return torch.utils.data.TensorDataset(torch.tensor(part.X[rows]).float()), part.y[rows], part.s[rows]

    front = ff.front_of([fitted(mlp(), TRAINING)], validation=sorted_by_label(2), holdout=sorted_by_label(3))
    with pytest.raises(ff.InputError, match="unseen_holdout"):
        front.with_holdout(sorted_by_label(4))
    assert len(front.with_holdout(sorted_by_label(4), assume="unseen_holdout").record.rounds) == 1
