"""A mixture as a file and the options of `fairfront audit`."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace

import fairfront as ff
from fairfront.cli import run
from tests.suites.library import is_bare, stated_fields
from tests.suites.mixture import Chances, Labels, Members

BAD_INPUT = 2
COLUMN_FLAGS = {"label": "--label", "weight": "--weight", "person": "--cluster", "period": "--by"}


def audit_on_command_line(mixture, folder, *more_words):
    """Return the exit code and the printed JSON. Bad input raises `InputError`, as it does in the library."""
    words = [
        "audit",
        str(_write_rows(mixture, folder)),
        "--json",
        *_column_words(mixture),
        *_attribute_words(mixture),
        *_policy_words(mixture, folder),
        *_option_words(mixture.options),
        *more_words,
    ]
    printed, complaints = io.StringIO(), io.StringIO()
    with redirect_stdout(printed), redirect_stderr(complaints):
        code = run(words)
    if code == BAD_INPUT:
        raise ff.InputError(f"{complaints.getvalue()}fairfront {' '.join(words)}")
    return code, json.loads(printed.getvalue())


def _write_rows(mixture, folder):
    # Whole numbers stay whole beside a blank, as they do in a database's export.
    rows = mixture.rows.convert_dtypes()
    path = folder / f"rows.{mixture.entry}"
    if mixture.entry == "csv":
        rows.to_csv(path, index=False)
    else:
        rows.to_parquet(path, index=False)
    return path


def _column_words(mixture):
    flags = dict(COLUMN_FLAGS)
    for model in mixture.models:
        flags[f"{model}_prediction"] = "--prediction"
        flags[f"{model}_score"] = "--score"
    return [f"{flag}={column}" for column, flag in flags.items() if column in mixture.rows]


def _has_unnamed_attribute(mixture):
    """Say whether the only attribute is given by its columns alone, as in `--membership cats,dogs`."""
    return is_bare(mixture) and len(mixture.rules) == 1 and mixture.forms(mixture.rules[0]) != {Labels}


def _attribute_words(mixture):
    words = []
    for name, form in mixture.attributes.items():
        if isinstance(form, Labels):
            continue
        flag = {Members: "--membership", Chances: "--probability"}[type(form)]
        if _has_unnamed_attribute(mixture):
            words += [f"{flag}={column}" for column in form.columns]
        else:
            words += [flag, f"{name}={','.join(form.columns)}"]
        if isinstance(form, Members) and form.background:
            words.append("--background")
    return words


def _policy_words(mixture, folder):
    """State the policy with options where they can say it, and otherwise in a file."""
    first = mixture.rules[0]
    if _has_unnamed_attribute(mixture):
        return _rule_words(first)
    if len(mixture.rules) == 1:
        return [*_rule_words(first), *(f"--group={name}" for name in first.on)]
    if all(len(rule.on) == 1 and rule == replace(first, on=rule.on, reference=None) for rule in mixture.rules):
        return [*_rule_words(first), *(f"--each={rule.on[0]}" for rule in mixture.rules)]

    lines = []
    for rule in mixture.rules:
        lines.append("[[constraint]]")
        lines += [f"{name} = {json.dumps(value)}" for name, value in stated_fields(rule).items()]
    path = folder / "policy.toml"
    path.write_text("\n".join(lines))
    return [f"--policy={path}"]


def _rule_words(rule):
    words = [f"--constraints={rule.criterion}"]
    if rule.reference is not None and len(rule.on) == 1:
        words.append(f"--reference={rule.reference[0]}")
    elif rule.reference is not None:
        words += [f"--reference={name}={group}" for name, group in zip(rule.on, rule.reference)]
    for name in ("within", "max_gap", "min_ratio", "max_unknown", "at_least", "at_most"):
        if getattr(rule, name) is not None:
            words.append(f"{_flag(name)}={getattr(rule, name)}")
    return words


def _option_words(options):
    words = []
    for name, value in options.items():
        if name == "inclusive":
            words.append("--inclusive")
        elif name == "bins":
            words += [f"--bins={column}={','.join(map(str, edges))}" for column, edges in value.items()]
        elif isinstance(value, list):
            words += [f"{_flag(name)}={item}" for item in value]
        else:
            words.append(f"{_flag(name)}={value}")
    return words


def _flag(name):
    if name == "pos_label":
        return "--positive"
    return "--" + name.replace("_", "-")
