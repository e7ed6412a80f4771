"""The gate: its verdicts and exit codes, attributes of any form, and files of any size."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from fairfront.cli import audited_file, streaming
from tests.support import PARITY

RANDOM, ROWS = np.random.default_rng(0), 6000
CHANCE = RANDOM.beta(0.4, 0.6, ROWS).round(3)
TABLE = pd.DataFrame(
    {
        "sex": RANDOM.choice(["F", "M", "Declined"], ROWS, p=[0.45, 0.45, 0.1]),
        "p_b": CHANCE,
        "p_w": (1 - CHANCE).round(3),
        "cats": RANDOM.choice([0, 1, np.nan], ROWS),
        "dogs": RANDOM.integers(2, size=ROWS),
        "age": RANDOM.integers(18, 80, ROWS),
        "month": RANDOM.integers(1, 4, ROWS),
        "weight": RANDOM.choice([0, 0.5, 2], ROWS),
        "label": RANDOM.integers(2, size=ROWS),
        "decision": (RANDOM.random(ROWS) < np.where(RANDOM.random(ROWS) < CHANCE, 0.4, 0.7)) * 1,
        "score": RANDOM.random(ROWS),
        "premium": np.where(RANDOM.random(ROWS) < 0.5, RANDOM.uniform(1, 3, ROWS), RANDOM.uniform(1e3, 9e3, ROWS)),
    }
)
AUDIT = "audit a.parquet --prediction decision"


@pytest.fixture(autouse=True)
def table_on_disk(run):
    TABLE.to_parquet("a.parquet")


@pytest.mark.parametrize(
    ("gate", "verdict", "code", "code_if_breached"),
    [
        ("--group sex --max-gap 0.2", "met", 0, 0),
        ("--group sex --max-gap 0.02", "inconclusive", 1, 0),
        ("--group sex --unknown Declined --max-unknown 0.05 --max-gap 0.2", "inconclusive", 1, 0),
        ("--probability p_b,p_w --max-gap 0.02", "breached", 1, 1),
    ],
)
def test_the_exit_code_follows_the_verdict(run, gate, verdict, code, code_if_breached):
    assert run(f"{AUDIT} {gate} --json", code).json["verdict"] == verdict
    result = run(f"{AUDIT} {gate} --fail-on breached", code_if_breached)
    assert verdict in (result.out + result.err).lower()


def test_a_policy_with_no_tolerance_is_no_gate_and_says_so(run):
    Path("policy.toml").write_text('[[constraint]]\ncriterion = "demographic_parity"\non = "sex"\n')
    result = run(f"{AUDIT} --policy policy.toml --json")
    assert result.json["verdict"] is None and "no gate" in result.err
    assert "needs a tolerance" in run(f"{AUDIT} --policy policy.toml --fail-on breached", 2).err


def test_a_crash_is_not_taken_for_a_verdict(run, monkeypatch):
    monkeypatch.setattr(audited_file, "audit_file", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in run(f"{AUDIT} --group sex --max-gap 0.2", 3).err


POLICY = """
probability = { race = ["p_b", "p_w"] }
membership = { pets = ["cats", "dogs"] }
background = true
""" + "".join(f'[[constraint]]\ncriterion = "{PARITY}"\non = "{name}"\n' for name in ("sex", "pets", "race"))


@pytest.mark.parametrize(
    "groups", ["--each sex --membership pets=cats,dogs --background --probability race=p_b,p_w", "--policy policy.toml"]
)
def test_attributes_of_every_form_share_one_policy(run, groups):
    Path("policy.toml").write_text(POLICY)
    people = {
        "sex": TABLE.sex,
        "pets": ff.Memberships(TABLE[["cats", "dogs"]], background=True),
        "race": ff.Probabilities(TABLE[["p_b", "p_w"]]),
    }
    policy = [ff.Constraint(PARITY, on=name) for name in people]
    expected = ff.audit(y_pred=TABLE.decision, sensitive_features=people, constraints=policy).to_dict()
    found = run(f"{AUDIT} {groups} --json").json
    assert (found["by_group"], found["gaps"]) == (expected["by_group"], expected["gaps"])
    run(f"fit a.parquet --label label --drop decision {groups} --out front")
    assert len(ff.load("front")[0].audit) == 3


def flat(record, path=""):
    if isinstance(record, dict | list):
        items = record.items() if isinstance(record, dict) else enumerate(record)
        return {key: value for name, item in items for key, value in flat(item, f"{path}/{name}").items()}
    return {path: record}


@pytest.mark.parametrize(
    "options",
    [
        "--prediction decision --label label --group sex --group age --bins age=40,60 --unknown 41 --by month",
        "--prediction decision --weight weight --membership cats,dogs --background --favorable 1 --min-ratio 0.5",
        "--score score --label label --threshold median --weight weight --group sex --within month --by dogs",
        "--score score --label p_b --label-threshold 0.5 --group sex --constraints score_parity --max-gap 0.5",
        "--prediction premium --label age --task regression --weight weight --group sex --by month",
    ],
)
def test_a_streamed_file_gives_every_figure_of_one_in_memory(run, monkeypatch, options):
    whole = flat(run(f"audit a.parquet {options} --json").json)
    monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", 100)
    streamed = flat(run(f"audit a.parquet {options} --json").json)
    assert streamed == {key: pytest.approx(v, rel=1e-9) if isinstance(v, float) else v for key, v in whole.items()}
