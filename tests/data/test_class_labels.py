"""Labels and groups in Hugging Face's `ClassLabel` columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from tests.models.test_hugging_face import tokenizer
from tests.optional import optional, torch
from tests.support import PARITY

transformers, datasets = map(optional, ["transformers", "datasets"])
TWO, THREE = ["rude", "fine"], ["vile", "fine", "rude"]


def coded(codes, names):
    table = datasets.Dataset.from_dict({"label": codes})
    return table.cast_column("label", datasets.ClassLabel(names=names))["label"]


def drawn(seed, classes=2):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=1_500)
    return np.eye(classes)[y] + random.normal(size=(1_500, classes)) / 2, y, random.integers(2, size=1_500)


def front_with(labels_of, **options):
    X, y, _ = drawn(0)
    model = LogisticRegression().fit(X, np.array(list(labels_of(y))))
    validation, holdout = ((X, labels_of(y), team) for X, y, team in map(drawn, (1, 2)))
    return ff.front_of([model], validation=validation, holdout=holdout, constraints=PARITY, **options)


def in_words(codes, names=TWO):
    return np.array(names)[codes]


def test_a_later_holdout_with_other_names_is_refused():
    X, y, team = drawn(3)
    with pytest.raises(ff.InputError, match="For other names, recode"):
        front_with(lambda codes: coded(codes, TWO)).with_holdout((X, coded(1 - y, ["ok", "toxic"]), team))


def test_a_holdout_whose_two_codes_are_swapped_is_asked_about():
    X, y, team = drawn(3)
    front = front_with(lambda codes: codes)
    with pytest.raises(ff.InputError, match="in the holdout rows"):
        front.with_holdout((X, 1 - y, team))
    with pytest.raises(ff.InputError, match="in the holdout rows"):
        ff.train(*drawn(0)[:2], sensitive_features=drawn(0)[2], holdout=(X, 1 - y, team))
    assert front.with_holdout((X, 1 - y, team), assume="scores_of_positive")[0].audit.accuracy < 0.2


@pytest.mark.parametrize("made_with", [in_words, lambda codes: coded(codes, TWO)])
def test_a_later_holdout_may_have_names_or_codes(made_with):
    X, y, team = drawn(3)
    front = front_with(made_with, pos_label="rude")
    is_flagged = np.isin(front[0].predict(X).astype(str), ["rude", "0"])
    for labels in (in_words(y), coded(y, TWO)):
        audit = front.with_holdout((X, labels, team))[0].audit
        assert audit.accuracy == pytest.approx(np.mean(is_flagged == (y == 0)))
        assert audit.by_group["selection_rate"].iloc[0] == pytest.approx(is_flagged[team == 0].mean())


def test_codes_in_one_role_and_words_in_another_are_no_four_classes():
    (X, y, team), (new_X, new_y, new_team) = drawn(0), drawn(1)
    asked = {"sensitive_features": team, "holdout": (new_X, in_words(new_y), new_team), "constraints": PARITY}
    with pytest.raises(ff.InputError, match="share no class"):
        ff.train(X, y, **asked)
    point = ff.train(X, coded(y, TWO), **asked)[0]
    assert point.audit.accuracy == pytest.approx(np.mean(point.predict(new_X) == new_y))


@pytest.mark.parametrize("names", [TWO, THREE])
@pytest.mark.parametrize("whole", [False, True])
def test_an_audit_reads_served_names_and_their_scores(names, whole):
    scores, y, team = drawn(0, len(names))
    served = pd.DataFrame(np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True), columns=names)[sorted(names)]
    decided = served.idxmax(axis=1)
    table = datasets.Dataset.from_pandas(served.assign(label=y, team=team, decided=decided))
    table = table.cast_column("label", datasets.ClassLabel(names=names))
    asked = {"pos_label": "rude"} if names == TWO else {}
    if whole:
        asked |= {"y_true": "label", "sensitive_features": "team", "data": table}
        predictions = [{"y_pred": "decided"}, {"y_score": "rude" if names == TWO else sorted(names)}]
    else:
        asked |= {"y_true": table["label"], "sensitive_features": team}
        predictions = [{"y_pred": decided}, {"y_score": served}, {"y_score": dict(served.items())}]
    for own in predictions:
        audit = ff.audit(**asked, **own, favorable="fine")
        assert audit.accuracy == pytest.approx(np.mean(decided == in_words(y, names)))
        assert f"0 is {names[0]!r}" in " ".join(audit.notes)


def test_a_front_of_plain_codes_keeps_its_models_names():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(id2label=dict(enumerate(TWO)), **sizes))
    texts, y, team = ["a b"] * 400, [0, 1] * 200, [0, 0, 1, 1] * 100
    front = ff.front_of([model], validation=(texts, y, team), tokenizer=tokenizer(), assume="independent_rows")
    with pytest.raises(ff.InputError, match="in the front and"):
        front.with_holdout((texts, coded(y, TWO[::-1]), team))


def test_a_class_label_has_its_names_and_its_gaps():
    def dataset(names, seed):
        code, decided = np.random.default_rng(seed).integers([-1, 0], 2, size=(900, 2)).T
        label = np.where(np.arange(900) < 30, -1, decided)
        table = datasets.Dataset.from_dict({"team": code, "decided": decided, "label": label, "x": decided * 1.0})
        table = table.cast_column("team", datasets.ClassLabel(names=names))
        return table.cast_column("label", datasets.ClassLabel(names=["fine", "rude"])), code

    (rows, code), (holdout, other_code) = dataset(["red", "blue"], 0), dataset(["blue", "red"], 1)
    by_name = ff.audit("label", "decided", sensitive_features="team", data=rows)
    by_column = ff.audit(rows["label"], rows["decided"], sensitive_features=rows["team"])
    for audit in (by_name, by_column):
        assert audit.by_group["size"].to_dict() == {"red": np.sum(code == 0), "blue": np.sum(code == 1)}
        assert (audit.missing_group, audit.missing_label) == (np.sum(code < 0), 30)
    asked = {"sensitive_features": "team", "data": rows, "holdout": holdout, "assume": "independent_rows"}
    front = ff.train(["x"], "label", constraints=PARITY, **asked)
    assert front[0].audit.by_group["size"]["red"] == np.sum(other_code == 1)


def test_labels_whose_names_have_another_order_in_another_role_are_refused(tmp_path):
    def dataset(names, seed):
        team, label = np.random.default_rng(seed).integers(2, size=(2, 900))
        x = (label == names.index("rude")) + np.sin(np.arange(900) + seed)
        table = datasets.Dataset.from_dict({"team": team, "label": label, "x": x})
        return table.cast_column("label", datasets.ClassLabel(names=names))

    def parts(rows):
        return np.array(rows["x"])[:, None], rows["label"], np.array(rows["team"])

    rows, holdout = dataset(["fine", "rude"], 0), dataset(["rude", "fine"], 1)
    asked = {"constraints": PARITY, "assume": "independent_rows"}
    with pytest.raises(ff.InputError, match=r"'label' is read by its codes.*in the holdout rows"):
        ff.train(["x"], "label", sensitive_features="team", data=rows, holdout=holdout, **asked)
    X, y, team = parts(rows)
    with pytest.raises(ff.InputError, match="'label' is read by its codes"):
        ff.train(X, y, sensitive_features=team, holdout=parts(holdout), **asked)
    aligned = holdout.align_labels_with_mapping({"fine": 0, "rude": 1}, "label")
    front = ff.train(["x"], "label", sensitive_features="team", data=rows, holdout=aligned, **asked)
    front.save(tmp_path / "front")
    with pytest.raises(ff.InputError, match="in the front and"):
        ff.load(tmp_path / "front").with_holdout(parts(dataset(["rude", "fine"], 2)))
    with pytest.raises(ff.InputError, match="in the validation rows"):
        ff.Steering(
            y, sensitive_features=team, validation=parts(holdout)[1:], constraints=ff.Constraint(PARITY, max_gap=0.1)
        )

    both = rows.add_column("decided", list(holdout["label"])).cast_column("decided", holdout.features["label"])
    for decisions in ("decided", ["decided", "label"]):
        with pytest.raises(ff.InputError, match="in y_true and"):
            ff.audit("label", decisions, sensitive_features="team", data=both)
    for decisions in (both["decided"], {"new": both["decided"]}):
        with pytest.raises(ff.InputError, match="in y_true and"):
            ff.audit(y, decisions, sensitive_features=team)
    ff.audit("label", "team", sensitive_features="team", data=rows).save(tmp_path / "audit")
    with pytest.raises(ff.InputError, match="in one audit and"):
        ff.load(tmp_path / "audit") + ff.audit("label", "team", sensitive_features="team", data=holdout)
    with pytest.raises(ff.InputError, match="share no class"):
        ff.audit(list(y), np.resize(["fine", "rude", "vile"], 900), sensitive_features=team, task="multiclass")


def test_a_table_of_labels_keeps_its_order_of_names_in_later_rows():
    def rows(names, seed):
        random = np.random.default_rng(seed)
        X = random.normal(size=(900, 2)).astype("float32")
        table = datasets.Dataset.from_dict({"rude": (X[:, 0] > 0) * 1, "vile": (X[:, 1] > 0) * 1})
        return X, table.cast_column("vile", datasets.ClassLabel(names=names)), random.integers(2, size=900)

    model = torch.nn.Linear(2, 2)
    model.weight.data = torch.eye(2)
    asked = {"head": "vile", "validation": rows(["no", "yes"], 0)}
    with pytest.raises(ff.InputError, match="'vile' is read by its codes"):
        ff.front_of([model], holdout=rows(["yes", "no"], 1), **asked)
    front = ff.front_of([model], holdout=rows(["no", "yes"], 1), **asked)
    assert len(front.with_holdout(rows(["no", "yes"], 2)))
    with pytest.raises(ff.InputError, match="'vile' is read by its codes"):
        front.with_holdout(rows(["yes", "no"], 2))


def test_labels_whose_names_have_another_order_than_the_models_are_refused(tmp_path):
    table = datasets.Dataset.from_dict({"text": ["a b"] * 400, "label": [0, 1] * 200, "team": [0, 0, 1, 1] * 100})
    rows = table.cast_column("label", datasets.ClassLabel(names=["rude", "fine"]))
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(id2label={0: "FINE", 1: "RUDE"}, **sizes)
    model = transformers.BertForSequenceClassification(config)
    asked = {"tokenizer": tokenizer(), "assume": ["independent_rows"]}
    with pytest.raises(ff.InputError, match="in the model's id2label"):
        ff.repair(model, "text", "label", sensitive_features="team", data=rows, validation=rows, **asked)
    with pytest.raises(ff.InputError, match="in the model's id2label"):
        ff.front_of([model], validation=(list(rows["text"]), rows["label"], rows["team"]), **asked)
    steering = ff.Steering(
        rows["label"], sensitive_features=rows["team"], constraints=ff.Constraint(PARITY, max_gap=0.1)
    )
    with pytest.raises(ff.InputError, match="in the model's id2label"):
        steering.trainer(model, transformers.TrainingArguments(str(tmp_path), use_cpu=True), train_dataset=rows)


@pytest.mark.parametrize("form", ["torch", "numpy", "list of tensors", "series of tensors"])
def test_cells_that_are_tensors_are_read_by_their_values(form):
    scores, y, team = drawn(0)
    columns = {"y_true": y, "y_score": 1 / (1 + np.exp(-scores[:, 1])), "sensitive_features": team}
    columns |= {"sample_weight": y + 1, "clusters": np.arange(len(y)) // 2, "by": np.arange(len(y)) // 500}
    if form.endswith("tensors"):
        container = list if form.startswith("list") else pd.Series
        given = {name: container(list(torch.tensor(own))) for name, own in columns.items()}
    else:
        table = datasets.Dataset.from_dict(columns).cast_column("y_true", datasets.ClassLabel(names=TWO))
        table = table.cast_column("sensitive_features", datasets.ClassLabel(names=["a", "b"])).with_format(form)
        given = {name: table[name] for name in columns}
    np.testing.assert_allclose(ff.audit(**given).by_group, ff.audit(**columns).by_group, rtol=1e-5)
    limit = ff.Constraint(PARITY, max_gap=0.1)
    assert len(ff.Steering(given["y_true"], sensitive_features=given["sensitive_features"], constraints=limit)) == 1_500


def test_a_column_of_lists_is_refused_by_name():
    table = datasets.Dataset.from_dict({"y": [0, 1], "decided": [1, 1], "targets": [["a"], ["a", "b"]]})
    with pytest.raises(ff.InputError, match="'targets' holds several values"):
        ff.audit("y", "decided", sensitive_features="targets", data=table)
