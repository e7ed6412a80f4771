"""Cheap fronts of linear models, whose holdout is a mixture's rows."""

from dataclasses import replace

from sklearn.linear_model import LinearRegression, LogisticRegression

import fairfront as ff
from tests.suites import library


def repair(training, validation, holdout, features):
    """Fit a linear model to these columns of one mixture, and repair it with two more as its other rows."""
    labelled = training.rows.dropna(subset="label")
    labels = labelled["label"]
    if "label_threshold" in training.options:
        labels = labels >= training.options["label_threshold"]
    if training.task == "regression":
        model = LinearRegression().fit(labelled[features], labels)
    else:
        model = LogisticRegression().fit(labelled[features], labels)

    rows = _as_rows(training, features)
    return ff.repair(
        model,
        rows.X,
        rows.y,
        sensitive_features=rows.sensitive_features,
        sample_weight=rows.sample_weight,
        clusters=rows.clusters,
        validation=_as_rows(validation, features),
        holdout=_as_rows(holdout, features),
        constraints=library.constraints(holdout),
        points=3,
        **holdout.options,
    )


def _as_rows(mixture, features):
    rows = mixture.rows
    return ff.Rows(
        rows[features],
        library.column(mixture, "label"),
        library.sensitive_features(mixture),
        sample_weight=rows.get("weight"),
        clusters=rows.get("person"),
    )


def with_predictions_of(point, holdout, features):
    """Return the holdout as a mixture for the library, with what the point predicts for it."""
    rows = holdout.rows.copy()
    rows["first_prediction"] = point.predict(rows[features])
    if holdout.task == "binary":
        # Columns of probabilities follow the sorted labels.
        positive = holdout.options.get("pos_label", 1)
        is_first = isinstance(positive, str) and positive == rows["label"].dropna().min()
        rows["first_score"] = point.predict_proba(rows[features])[:, int(not is_first)]
    return replace(holdout, rows=rows)
