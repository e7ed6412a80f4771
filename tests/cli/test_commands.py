import subprocess
import sys
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairfront as ff
from fairfront.cli import streaming
from fairfront.models.predictor import Predictor
from tests.data.test_text import reviews
from tests.support import PARITY, original, table, three

PARTS = three(table, rows=3000)
TASK = "--label paid --group sex --constraints demographic_parity"


def as_file(part):
    score = 1 / (1 + np.exp(-2 * part.X.income))
    words = np.array(["no", "yes"])
    columns = {"sex": part.s, "paid": words[part.y], "score": score, "decision": words[(score > 0.5) * 1]}
    return part.X.assign(**columns, id=[f"{n:05}" for n in range(len(score))])


TRAINING, VALIDATION, NEW = map(as_file, PARTS)


@pytest.fixture(autouse=True)
def files(run):
    for name, rows in {"train": TRAINING, "validation": VALIDATION, "new": NEW}.items():
        rows.to_csv(f"{name}.csv", index=False)


@pytest.mark.slow
def test_the_demo(run):
    printed = run("demo --out front").out
    front = ff.load("front")
    assert set(front.table.method) == {"cpt", "fair-ij", "repair"} and "at 95% confidence" in printed
    assert front.selected().audit.overall.accuracy > 0.85
    assert Path("front/front.png").read_bytes().startswith(b"\x89PNG")


def test_fit_then_predict_then_export(run, monkeypatch):
    result = run(f"fit train.csv {TASK} --drop score,decision --max-gap 0.2 --out front --json")
    front = ff.load("front")
    assert result.json["selected"] == front.index(front.selected()) and "'id' is not used" in result.err
    shuffled = NEW.assign(job=NEW.job.str.upper(), id=["=1+1", *NEW.id[1:]]).iloc[:, ::-1]
    shuffled.rename(columns=str.title).to_csv("new.csv", index=False, sep=";", decimal=",")
    for option, point in (("", front.selected()), ("--point 0", front[0]), ("--max-gap 0.3", front.select(0.3))):
        run(f"predict front new.csv --id id --out out.csv {option}")
        written = pd.read_csv("out.csv", dtype={"Id": str})
        assert list(written.prediction) == list(point.predict(NEW))
    assert list(written.Id) == ["'=1+1", *NEW.id[1:]]
    run("export front --point 5 --out model.txt")
    np.testing.assert_allclose(
        lightgbm.Booster(model_file="model.txt").predict(front[5].encode(NEW)), front[5].predict_proba(NEW)[:, 1]
    )
    assert "--force" in run(f"fit train.csv {TASK} --out front", 2).err
    assert "would be lost" in run("predict front new.csv --out new.csv", 2).err
    assert "--point must be" in run("predict front new.csv --point 99 --out out.csv", 2).err


def test_an_unmet_tolerance_exits_with_one_and_still_saves(run):
    assert "A gap that can be shown" in run(f"fit train.csv {TASK} --max-gap 0.001 --out front", 1).err
    assert len(ff.load("front")) > 10
    run("predict front new.csv --out out.csv", 1)


def test_fit_towards_references_on_text_with_memberships(run):
    X, y, s = reviews(300)
    pd.DataFrame({"comment": X, "target": y * 0.6 + 0.1, "a": np.where(s, 0.7, np.nan), "b": 1 - s}).to_csv(
        "text.csv", index=False
    )
    run(
        "fit text.csv --text comment --label target --membership a --membership b "
        "--reference 1,2 --epochs 2 --out front"
    )
    run("predict front text.csv --point 0 --out out.parquet")
    point = ff.load("front")[0]
    assert point.reference == (1, 2) and list(pd.read_parquet("out.parquet").prediction) == list(point.predict(X))


def test_ctrl_c_leaves_no_half_written_output(run, tmp_path, monkeypatch):
    run(f"fit train.csv {TASK} --out front")
    (tmp_path / "out.csv").write_text("old")
    before, chunks, decide = set(tmp_path.iterdir()), iter(range(2)), Predictor.labels

    def interrupted(self, logits):
        if next(chunks, None) is None:
            raise KeyboardInterrupt
        return decide(self, logits)

    monkeypatch.setattr(Predictor, "labels", interrupted)
    run("predict front new.csv --out out.csv", 130)
    assert set(tmp_path.iterdir()) == before and (tmp_path / "out.csv").read_text() == "old"


def save_model(file):
    X, y, _ = PARTS[0]
    columns = make_column_transformer((OneHotEncoder(), ["job"]), ("passthrough", ["income", "proxy"]))
    if file == "m.txt":
        (model := lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(X, y)).booster_.save_model(file)
    elif file == "m.json":
        (model := xgboost.XGBClassifier(n_estimators=10, enable_categorical=True).fit(X, y)).save_model(file)
    else:
        model = make_pipeline(columns, RandomForestClassifier(10, min_samples_leaf=9)).fit(X, y)
        (skops.io.dump if file == "m.skops" else joblib.dump)(model, file)
    return model


@pytest.mark.parametrize("file", ["m.txt", "m.json", "m.skops", "m.pkl"])
def test_repair_a_model_file(run, file):
    model, command = save_model(file), f"repair train.csv --validation validation.csv {TASK} --out front"
    source = f"--model {file}"
    if file == "m.pkl":
        assert "--allow-pickle" in run(f"{command} {source}", 2).err
        source += " --allow-pickle"
    points = run(f"{command} {source} --json").json["points"]
    assert points[-1]["gap"] < 0.08
    run(f"predict front new.csv {source} --point {next(p['point'] for p in points if p['original'])} --out out.csv")
    assert np.array_equal(pd.read_csv("out.csv").prediction == "yes", model.predict(PARTS[2].X))


def test_repair_a_column_of_scores(run):
    options = "--positive yes --threshold 0.4 --correction-features proxy --min-ratio 0.8 --favorable yes"
    run(f"repair train.csv --validation validation.csv --score score {TASK} {options} --out front")
    front = ff.load("front")
    assert np.array_equal(original(front).predict(NEW) == "yes", NEW.score > 0.4)
    assert list(front.selected().change.reliance) == ["proxy"]
    assert (
        "are the training rows"
        in run(f"repair train.csv --validation train.csv --score score {TASK} --out other", 2).err
    )


def test_influence_writes_the_most_harmful_rows(run):
    model = save_model("m.txt")
    result = run(f"influence train.csv --validation validation.csv --model m.txt {TASK} --top 50 --out rows.csv")
    expected = ff.influence(model, **PARTS[0].fit, validation=PARTS[1], constraints=PARITY).nlargest(50)
    written = pd.read_csv("rows.csv")
    assert list(written.row - 1) == list(expected.index) == list(written.id)
    assert "have in common" in result.out
    result = run(f"influence train.csv --validation validation.csv --model m.txt {TASK} --top 50 --out rows.csv --json")
    trait = next(trait for trait in result.json["in_common"] if trait["column"] == "proxy")
    inside = PARTS[0].X.proxy.round(9).between(*(round(float(end), 9) for end in trait["value"].split(" to ")))
    assert (trait["share"], trait["overall"]) == pytest.approx((inside[expected.index].mean(), inside.mean()))


def test_audit_gives_the_librarys_numbers_and_gates(run):
    expected = ff.audit(NEW.paid, NEW.decision, sensitive_features=NEW.sex).gap(PARITY)
    NEW.assign(
        sex=NEW.sex.mask(NEW.index % 9 == 0, " " + NEW.sex.str.lower()), decision=NEW.decision.str.title()
    ).to_excel("new.xlsx")
    result = run(f"audit new.xlsx {TASK} --prediction decision --merge-spellings --json")
    assert result.json["gaps"][PARITY] == pytest.approx(expected._asdict()) and "read as one value" in result.err
    assert (
        "Verdict: met"
        in run(f"audit new.csv {TASK} --score score --max-gap {expected.high + 0.001} --report a.html").out
    )
    run(f"audit new.csv {TASK} --score score --max-gap {expected.value + 0.001}", 1)
    run(f"audit new.csv {TASK} --score score --min-ratio 0.8 --favorable yes", 1)


@pytest.mark.parametrize(
    "groups", ["--group sex --group income --bins income=-1,1", "--membership proxy --membership noise"]
)
def test_a_streamed_audit_equals_one_in_memory(run, monkeypatch, groups):
    NEW.assign(weight=NEW.noise.abs(), proxy=NEW.proxy.clip(0, 1), noise=NEW.noise.clip(0, 1)).to_csv(
        "new.csv", index=False
    )
    line = f"audit new.csv --label paid --score score --weight weight --threshold 0.4321 {groups} --json"
    whole = pd.DataFrame(run(line).json["by_group"]).set_index("group")
    monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", 500)
    streamed = pd.DataFrame(run(line).json["by_group"]).set_index("group")
    pd.testing.assert_frame_equal(streamed, whole, rtol=1e-10)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("audit absent.csv --label paid --group sex --score score", "No such file"),
        ("audit new.csv --label piad --group sex --score score", "Did you mean 'paid'"),
        ("audit new.csv --label paid --group sex --prediction score", "--score"),
        ("audit new.csv --label paid --group income --score score", "--bins income="),
        ("audit new.csv --label job --group sex --score score", "--positive"),
        ("audit new.csv --label paid --score score", "--group"),
        ("audit new.csv --label paid --group sex --score score --constraints true_positive_rate_parity", "--positive"),
        ("audit new.csv --label paid --group sex --score score --bogus", "--bogus"),
        ("fit train.csv --label paid --group sex --reference 1 --out front", "2 numbers"),
        ("fit train.csv --label paid --group sex --max-gap 5 --out front", "max_gap"),
        ("fit train.csv --label paid --group sex --force --out .", "never replaced"),
        ("predict nowhere new.csv --out out.csv", "not a saved front"),
    ],
)
def test_bad_input_exits_with_two_and_names_the_cause(run, line, cause):
    result = run(line, 2)
    assert cause in result.err and not result.out


@pytest.mark.parametrize(
    ("line", "absent"),
    [
        ("--help", "numpy"),
        ("fit --help", "numpy"),
        (f"audit new.csv {TASK} --score score --report a.html", "torch sklearn lightgbm"),
        (f"fit new.csv {TASK} --out f", "torch"),
    ],
)
def test_heavy_libraries_load_only_when_they_are_used(run, line, absent):
    command = [sys.executable, "-X", "importtime", "-m", "fairfront", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not set(absent.split()) & {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
