"""Saved audits of each format version open and add. `python -m tests.storage.test_audits` writes the current ones."""

import json
from pathlib import Path

import numpy as np
import pytest

import fairfront as ff
from fairfront.io.store import VERSION
from tests.auditing.test_monitor import POLICY, decisions

AUDITS = Path(__file__).parent / "audits"
KINDS = {
    "monitor": {"y_pred": "approved", "by": "period", "clusters": "person"},
    "scores": {"y_score": "score", "sample_weight": "weight"},
}


def audited(kind, seed):
    table, random = decisions([1, 0.6], rows=300, seed=seed), np.random.default_rng(seed)
    score, weight = random.random((2, len(table))).round(1)
    table = table.assign(score=score, weight=weight, person=table.index // 2)
    return ff.audit("repaid", data=table, constraints=POLICY, favorable=1, **KINDS[kind])


def figures(audit):
    return [audit.rows, *audit.ratio(), *audit.by_group.tpr]


@pytest.mark.parametrize("folder", sorted(AUDITS.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_audit_keeps_its_figures_and_adds(folder):
    audit = ff.load(folder)
    assert figures(audit) == pytest.approx(json.loads((folder / "figures.json").read_text()))
    later = audited(folder.name, seed=1)
    assert (audit + later).rows == audit.rows + later.rows


def test_the_current_format_has_its_audits():
    assert {path.name for path in (AUDITS / f"v{VERSION}").iterdir()} == set(KINDS)


if __name__ == "__main__":
    for name in KINDS:
        made, target = audited(name, seed=0), AUDITS / f"v{VERSION}" / name
        made.save(target)
        (target / "figures.json").write_text(json.dumps(figures(made)))
