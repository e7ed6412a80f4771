"""A mixture as the arguments of `ff.audit`."""

from dataclasses import asdict

import numpy as np

import fairfront as ff
from tests.suites.mixture import Chances, Members


def audit_in_library(mixture):
    rows = mixture.rows
    return ff.audit(
        column(mixture, "label"),
        _model_columns(mixture, "prediction"),
        y_score=_model_columns(mixture, "score"),
        sensitive_features=sensitive_features(mixture),
        constraints=constraints(mixture),
        by=rows.get("period"),
        sample_weight=rows.get("weight"),
        clusters=rows.get("person"),
        **mixture.options,
    )


def column(mixture, name):
    """Return a column with its blanks in the mixture's style, or None if there is no such column."""
    if name not in mixture.rows:
        return None
    values = mixture.rows[name]
    is_blank = values.isna().to_numpy()
    if mixture.blanks == "nan" or not is_blank.any():
        return values
    if mixture.blanks == "none":
        return np.where(is_blank, None, values.convert_dtypes().to_numpy(dtype=object))
    # A real value lies under the mask, so that a mask which is ignored changes the figures.
    filled = values.fillna(values.dropna().iloc[0])
    return np.ma.masked_array(filled.convert_dtypes().tolist(), mask=is_blank)


def _model_columns(mixture, kind):
    columns = {model: column(mixture, f"{model}_{kind}") for model in mixture.models}
    if len(columns) == 1 or columns["first"] is None:
        return columns["first"]
    return columns


def is_bare(mixture):
    """Say whether the only attribute is passed as it is, with no name. Half of such mixtures do so."""
    return len(mixture.attributes) == 1 and "age" not in mixture.attributes and mixture.seed % 2 == 0


def sensitive_features(mixture):
    attributes = {name: _attribute(mixture, name, form) for name, form in mixture.attributes.items()}
    if is_bare(mixture):
        return next(iter(attributes.values()))
    return attributes


def _attribute(mixture, name, form):
    if isinstance(form, Members):
        table = {group: column(mixture, group) for group in form.columns}
        return ff.Memberships(table, form.threshold, background=form.background)
    if isinstance(form, Chances):
        return ff.Probabilities({group: column(mixture, group) for group in form.columns})
    return column(mixture, name)


def stated_fields(rule):
    """Return the fields that a rule sets, as a `Constraint` and a policy file take them."""
    fields = {}
    for name, value in asdict(rule).items():
        if isinstance(value, tuple) and len(value) == 1:
            fields[name] = value[0]
        elif isinstance(value, tuple):
            fields[name] = list(value)
        elif value is not None:
            fields[name] = value
    return fields


def constraints(mixture):
    policy = []
    for rule in mixture.rules:
        fields = stated_fields(rule)
        fields["criterion"] = rule.criterion
        if is_bare(mixture):
            del fields["on"]
        policy.append(ff.Constraint(**fields))
    return policy
