"""Networks with a sigmoid head for each label. Every figure is checked against the module that is handed back."""

import copy
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from tests.optional import optional, torch
from tests.support import PARITY, original

NAMES = ["toxic", "spam", "threat"]


def rows(seed, count=4_000):
    random = np.random.default_rng(seed)
    group = random.integers(2, size=count)
    X = (random.normal(size=(count, 6)) + np.outer(group - 0.5, [1, 1, 0, 2, 0, 0])).astype("float32")
    labels = pd.DataFrame(X[:, :3] + 0.7 * random.normal(size=(count, 3)) > [0.5, 0.8, 1.2], columns=NAMES).astype(int)
    return ff.Rows(X, labels, group)


TRAINING, VALIDATION, HOLDOUT = map(rows, range(3))
GIVEN = {"sensitive_features": TRAINING[2], "validation": VALIDATION, "holdout": HOLDOUT, "constraints": PARITY}


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(6, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3))
    optimizer = torch.optim.Adam(module.parameters(), 0.03)
    labels = torch.tensor(TRAINING.y.to_numpy(), dtype=torch.float32)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(module(torch.tensor(TRAINING.X)), labels).backward()
        optimizer.step()
    return module


@pytest.fixture(scope="module")
def fronts(module):
    return ff.repair_heads(module, *TRAINING[:2], heads=["spam", "toxic"], **GIVEN)


def logits(module, X):
    return pd.DataFrame(module(torch.tensor(X)).detach().numpy(), columns=NAMES)


def gap(decisions, group):
    return abs(np.mean(decisions[group == 1]) - np.mean(decisions[group == 0]))


@pytest.mark.parametrize("options", [{}, {"method": "fair-ij"}, {"parameters": "all"}])
def test_any_head_is_certified_as_the_module_fires(module, options):
    front = ff.repair(module, *TRAINING[:2], head="any", **GIVEN, **options)
    point = front.select(max_gap=0.1)
    fires = (logits(point.model, HOLDOUT.X) > 0).any(axis=1)
    assert (fires == point.predict(HOLDOUT.X)).all()
    assert point.audit.gap().value == pytest.approx(gap(fires, HOLDOUT[2]))
    assert point.audit.accuracy == pytest.approx(np.mean(fires == HOLDOUT.y.any(axis=1)))
    assert point.audit.accuracy > 0.68 and original(front).audit.gap().value > 0.3

    changed = ((logits(point.model, VALIDATION.X) > 0) != (logits(module, VALIDATION.X) > 0)).mean()
    reported = front.table.iloc[front.index(point)]
    assert [reported[f"changed_{name}"] for name in NAMES] == pytest.approx(changed.tolist(), abs=0.03)


def test_any_head_survives_saving_export_and_a_new_holdout(module, tmp_path):
    front = ff.repair(module, *TRAINING[:2], head="any", **GIVEN)
    point = front.select(max_gap=0.1)
    front.save(tmp_path / "front")
    new = rows(5)
    later = ff.load(tmp_path / "front").with_holdout(new._replace(y=new.y[NAMES[::-1]]))[front.index(point)]
    assert later.audit.accuracy == pytest.approx(np.mean(point.predict(new.X) == new.y.any(axis=1)))
    with pytest.raises(ff.InputError, match="no column 'spam'"):
        front.with_holdout(new._replace(y=new.y.toxic))
    later.export(tmp_path / "weights.safetensors")
    assert json.loads((tmp_path / "weights.safetensors.decision.json").read_text())["heads"] == [0, 1, 2]


def test_each_head_is_repaired_in_one_module_and_the_others_stay(module, fronts):
    chosen = fronts.select(max_gap=0.08)
    before, after = logits(module, HOLDOUT.X), logits(chosen.model, HOLDOUT.X)
    assert after.threat.equals(before.threat)
    assert chosen.predict(HOLDOUT.X).equals((after[["spam", "toxic"]] > 0).astype(int))
    for head, figures in chosen.table.iterrows():
        assert figures.gap == pytest.approx(gap(after[head] > 0, HOLDOUT[2])) and figures.gap < 0.08
        assert figures.gap_before == pytest.approx(gap(before[head] > 0, HOLDOUT[2]))
        assert figures.accuracy == pytest.approx(np.mean((after[head] > 0) == HOLDOUT.y[head]))
        assert figures.changed == pytest.approx(np.mean((after[head] > 0) != (before[head] > 0)))
        assert fronts[head].selection.tolerance.confidence == pytest.approx(0.975)


def test_the_fronts_of_heads_are_saved_with_the_weights_once(fronts, tmp_path):
    chosen = fronts.select(max_gap=0.08)
    fronts.save(tmp_path / "both")
    fronts["spam"].save(tmp_path / "one")
    loaded = ff.load(tmp_path / "both")
    assert logits(loaded.selected().model, HOLDOUT.X).equals(logits(chosen.model, HOLDOUT.X))
    shared = {path.name for path in (tmp_path / "one/data").iterdir()} & {
        path.name for path in (tmp_path / "both/data").iterdir()
    }
    assert shared
    assert list(loaded.with_holdout(rows(6)).select(max_gap=0.1)) == ["spam", "toxic"]


def test_a_failure_names_its_head(fronts):
    with pytest.raises(ff.ToleranceNotMet, match=r"(?s)Of the head 'spam'.*Of the head 'toxic'"):
        fronts.select(max_gap=0.0001)


def test_a_row_that_lacks_one_label_has_no_label_for_any_head(module):
    labels = HOLDOUT.y.astype(float)
    labels.loc[:999, "spam"] = np.nan
    front = ff.repair(module, *TRAINING[:2], head="any", **GIVEN | {"holdout": HOLDOUT._replace(y=labels)}, points=2)
    assert front[0].audit.labelled_rows == 3_000


def test_shares_of_raters_and_columns_of_a_frame(module):
    def frame(part):
        shares = (0.1 + 0.6 * part.y).astype("float32")
        return pd.DataFrame(part.X).add_prefix("x").join(shares).assign(group=part[2])

    named = {"data": frame(TRAINING), "validation": frame(VALIDATION), "holdout": frame(HOLDOUT), "constraints": PARITY}
    front = ff.repair(module, None, NAMES, sensitive_features="group", head="any", label_threshold=0.7, **named)
    plain = ff.repair(module, *TRAINING[:2], head="any", **GIVEN)
    assert front.table.accuracy.tolist() == pytest.approx(plain.table.accuracy.tolist())


def test_checkpoints_are_certified_on_a_head_or_on_any(module):
    for head, decide in (("any", lambda fired: fired.any(axis=1)), ("spam", lambda fired: fired.spam)):
        (point,) = ff.front_of([module], validation=VALIDATION, holdout=HOLDOUT, constraints=PARITY, head=head)
        assert point.audit.gap().value == pytest.approx(gap(decide(logits(module, HOLDOUT.X) > 0), HOLDOUT[2]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Name the decision with head="),
        ({"head": "toxik"}, "Did you mean 'toxic'"),
        ({"head": "any", "output_index": 0}, "Leave out output_index"),
        ({"head": "any", "y": TRAINING.y[NAMES[:2]]}, "a column for every head"),
        ({"head": "any", "y": TRAINING.y * 0.8}, "label_threshold"),
        ({"head": "any", "holdout": HOLDOUT._replace(y=HOLDOUT.y[NAMES[:2]])}, "holdout rows.*no column 'threat'"),
        ({"head": "any", "model": np.mean}, "only a torch module"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(module, options, cause):
    with pytest.raises(ff.InputError, match=cause):
        ff.repair(**{"model": module, "X": TRAINING.X, "y": TRAINING.y} | GIVEN | options)


def test_heads_that_share_their_moving_weights_are_not_joined(module):
    mixing = torch.nn.Linear(3, 3).requires_grad_(False)
    mixing.weight.data, mixing.bias.data = torch.eye(3) + 0.2, torch.zeros(3)
    mixed = torch.nn.Sequential(*copy.deepcopy(module), mixing)
    mixed[0].requires_grad_(False)
    with pytest.raises(ff.InputError, match="might move the others"):
        ff.repair_heads(mixed, *TRAINING[:2], heads=["toxic"], **GIVEN)
    assert ff.repair(mixed, *TRAINING[:2], head="toxic", **GIVEN).table.other_heads_changed.max() > 0


def test_a_pipeline_serves_every_heads_decisions_and_its_body_reads_each_text_once(tmp_path):
    transformers = optional("transformers")
    from tests.models import test_hugging_face as texts

    def labelled(part):
        return part._replace(y=pd.DataFrame({"rude": part.y, "red": part[2] == "red"}))

    training, validation, new = map(labelled, (texts.TRAINING, texts.VALIDATION, texts.NEW))
    config = {"problem_type": "multi_label_classification", "id2label": {0: "red", 1: "rude"}}
    model = texts.bert(training.y[["red", "rude"]].to_numpy("float32"), **config)
    read = []
    model.bert.pooler.register_forward_hook(lambda _, __, output: read.append(len(output)))
    given = {"sensitive_features": training[2], "validation": validation, "holdout": new, "constraints": PARITY}
    given |= {"tokenizer": texts.tokenizer(), "points": 3, "threshold": 0.4}
    fronts = ff.repair_heads(model, *training[:2], **given)
    assert 900 < sum(read) < 1_250

    def served(folder):
        answers = transformers.pipeline("text-classification", str(folder), top_k=None)(list(new.X))
        return pd.DataFrame([{each["label"]: each["score"] for each in row} for row in answers]) > 0.4

    chosen = ff.HeadPoints({head: front[-1] for head, front in fronts.items()})
    chosen.export(tmp_path / "each")
    assert served(tmp_path / "each")[["rude", "red"]].equals(chosen.predict(new.X).astype(bool))
    point = ff.repair(model, *training[:2], head="any", **given)[-1]
    point.export(tmp_path / "any")
    assert (served(tmp_path / "any").any(axis=1) == point.predict(new.X)).all()
    sure = ff.front_of([model], validation=validation, head="rude", threshold=0.999_999, tokenizer=texts.tokenizer())
    with pytest.raises(ff.InputError, match="so near 1"):
        sure[0].export(tmp_path / "sure")
    with pytest.raises(ff.InputError, match="no head 'vile'"):
        ff.repair(
            model,
            training.X,
            training.y.rename(columns={"red": "vile"}),
            head="any",
            **given
            | {"validation": validation._replace(y=validation.y.rename(columns={"red": "vile"})), "holdout": None},
        )


def test_a_last_layer_that_was_fitted_to_other_labels_is_refitted(module):
    """The head for spam is asked about toxic posts. Only a refit can bring it to what logistic regression reaches."""
    given = GIVEN | {
        "validation": VALIDATION._replace(y=VALIDATION.y.toxic),
        "holdout": HOLDOUT._replace(y=HOLDOUT.y.toxic),
    }
    front = ff.repair(module, TRAINING.X, TRAINING.y.toxic, output_index=1, **given)
    best = LogisticRegression().fit(TRAINING.X, TRAINING.y.toxic).score(HOLDOUT.X, HOLDOUT.y.toxic)
    assert original(front).audit.accuracy < best - 0.15
    assert front.table.accuracy.max() == pytest.approx(best, abs=0.015)

    point = front.select(max_gap=0.1)
    after = logits(point.model, HOLDOUT.X)
    assert "refitted" in point.label and after[["toxic", "threat"]].equals(
        logits(module, HOLDOUT.X)[["toxic", "threat"]]
    )
    assert point.audit.gap().value == pytest.approx(gap(after.spam > 0, HOLDOUT[2]))


def test_in_half_precision_nothing_is_refitted_and_validation_figures_are_the_models_own(module):
    validation, holdout = (rows._replace(y=rows.y.toxic) for rows in (VALIDATION, HOLDOUT))
    given = GIVEN | {"validation": validation, "holdout": holdout, "output_index": 1, "points": 4}
    for point in ff.repair(copy.deepcopy(module).bfloat16(), TRAINING.X, TRAINING.y.toxic, **given):
        assert "refitted" not in point.label
        assert point.validation.accuracy == pytest.approx(
            np.mean(point.predict(validation.X) == validation.y), abs=1e-9
        )


def test_a_head_whose_original_is_not_on_the_front_has_no_figures_before(fronts):
    head, front = next(iter(fronts.items()))
    point = replace(front[-1], change=replace(front[-1].change, from_original=False))
    figures = ff.HeadPoints({head: point}).table.iloc[0]
    assert list(figures.dropna().index) == ["accuracy", "gap"]


def test_a_last_layer_that_is_at_its_best_is_not_refitted(fronts):
    assert not any(point.label for front in fronts.values() for point in front)


@pytest.mark.parametrize("options", [{"threshold": 0.2}, {"favorable_rate": 0.8, "favorable": 0}])
def test_a_heads_change_is_counted_at_the_points_threshold(module, options):
    few = rows(1, count=900)
    front = ff.repair(module, *TRAINING[:2], head="any", **GIVEN | {"validation": few}, **options, points=3)
    before, after = (logits(p.model, few.X) > logit(p.threshold) for p in (original(front), front[-1]))
    assert front.table.filter(like="changed_").iloc[-1].tolist() == pytest.approx((before != after).mean(), abs=0.003)


@pytest.mark.parametrize("method", ["cpt+", "linear", "repair", "fair-ij"])
def test_a_trained_networks_other_heads_are_compared_with_the_one_that_it_started_from(module, method):
    few = rows(1, count=900)
    asked = GIVEN | {"validation": few._replace(y=few.y.toxic), "holdout": HOLDOUT._replace(y=HOLDOUT.y.toxic)}
    training = {"model": module, "output_index": 0, "method": method, "epochs": 2}
    training |= {"references": [(1, 8)]} if method in ("cpt+", "linear") else {}
    front = ff.train(TRAINING.X, TRAINING.y.toxic, **asked, **training)
    before, after = (logits(each, few.X) > 0 for each in (module, front[0].model))
    assert front.table.filter(like="changed_").iloc[0].tolist() == pytest.approx((before != after).mean(), abs=0.003)
    assert any("other heads" in note for note in front.notes)


@pytest.mark.parametrize("options", [{"parameters": "all"}, {"favorable_rate": 0.7, "favorable": 0}])
def test_the_refit_is_offered_beside_a_deep_path_and_at_a_volume(module, options):
    given = GIVEN | {
        name: own._replace(y=own.y.toxic) for name, own in (("validation", VALIDATION), ("holdout", HOLDOUT))
    }
    point = ff.repair(module, TRAINING.X, TRAINING.y.toxic, output_index=1, **given, **options).select(max_gap=0.1)
    assert point.audit.accuracy > 0.77
    if "favorable_rate" in options:
        assert point.predict(HOLDOUT.X).mean() == pytest.approx(0.3, abs=0.025)


def test_a_module_in_half_precision_is_not_exported_in_another(module, tmp_path):
    point = ff.repair(copy.deepcopy(module).bfloat16(), *TRAINING[:2], head="toxic", **GIVEN, points=2)[-1]
    with pytest.raises(ff.InputError, match="half precision"):
        point.export(tmp_path / "model.onnx")


def test_joined_heads_decide_with_an_offset(module):
    training, validation = (part._replace(offset=part.X[:, 5] / 2) for part in (TRAINING, VALIDATION))
    chosen = ff.repair_heads(module, **training._asdict(), validation=validation, heads=["spam"], points=3).select()
    offset = HOLDOUT.X[:, 5] / 2
    assert (chosen.predict(HOLDOUT.X, offset=offset).spam == (logits(chosen.model, HOLDOUT.X).spam + offset > 0)).all()


def test_front_of_asks_for_validation_rows_before_it_reads_labels():
    with pytest.raises(ff.InputError, match="is required"):
        ff.front_of([LogisticRegression()], validation=None)
