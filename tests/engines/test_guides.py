"""The manual's code for Spark and for MLflow, run against both."""

import json
import re
from pathlib import Path

import pytest
from lightgbm import LGBMClassifier

import fairfront as ff
from tests.engines.test_sampling import FEATURES, LATER, OPTIONS, TRAINING
from tests.frames import ENGINES, as_frame

DOCS = Path(__file__).parents[2] / "docs"


def names_in(page, title):
    names = {}
    exec(re.search(f'```python title="{title}"\n(.*?)```', (DOCS / page).read_text(), re.S)[1], names)
    return names


@pytest.mark.skipif("spark" not in ENGINES, reason="needs Spark")
def test_spark_gives_the_certified_decisions():
    model = LGBMClassifier(n_estimators=20, verbose=-1).fit(TRAINING[FEATURES], TRAINING.repaid)
    frame = as_frame(LATER[:6000], "spark")
    point = ff.repair(model, FEATURES, "repaid", data=TRAINING, validation=frame, **OPTIONS)[-1]
    scored = names_in("engines.md", "score_in_spark.py")["with_decisions"](frame, point.model, FEATURES)
    rows = scored.toPandas()
    assert list(rows.decision) == list(point.predict(rows[FEATURES])) != list(model.predict(rows[FEATURES]))
    audit = ff.audit(y_pred="decision", sensitive_features="race", data=scored)
    assert list(audit.by_group.selection_rate) == pytest.approx(list(rows.groupby("race").decision.mean()))


def test_mlflow_takes_an_audit(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.chdir(tmp_path)
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/runs.db")
    race = TRAINING.race.replace({"A": "Asian (not Hispanic)", "B": "≥2 races & other", "C": "../C"})
    policy = ff.Constraint("demographic_parity", on="race", max_gap=0.02)
    audit = ff.audit(TRAINING.repaid, TRAINING.income > 0.5, sensitive_features=race, constraints=policy)
    run = mlflow.get_run(names_in("guides/monitoring.md", "log_to_mlflow.py")["log"](audit).info.run_id)
    assert run.data.metrics == pytest.approx(audit.metrics())
    assert run.data.tags["fairness"] == audit.verdict == "breached"
    assert json.loads(mlflow.artifacts.load_text(f"{run.info.artifact_uri}/audit.json"))["verdict"] == "breached"
