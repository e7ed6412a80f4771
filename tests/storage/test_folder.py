import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairfront as ff
from fairfront.io import store as storage
from tests.optional import optional, torch
from tests.storage.kinds import ARRAYS, FIXTURES, KINDS, TABLES, answers, repaired
from tests.support import mlp, same_decisions


@pytest.mark.parametrize("kind", KINDS)
def test_a_round_trip_keeps_everything_and_unpickles_nothing(kind, tmp_path, monkeypatch):
    make, parts, supplied = KINDS[kind]
    front, X = make(), parts[2].X
    front.select(max_gap=0.6)
    front.save(tmp_path / "front")
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    loaded = ff.load(tmp_path / "front", model=supplied)
    monkeypatch.undo()
    assert answers(loaded, X) == answers(front, X) and same_decisions(front, loaded, X)
    assert loaded.page() == front.page()
    assert loaded.index(loaded.select(max_gap=0.5)) == front.index(front.select(max_gap=0.5))
    assert type(loaded[-1].model) is type(front[-1].model)
    if hasattr(front[-1].model, "predict_proba"):
        assert np.array_equal(loaded[-1].model.predict(X), front[-1].model.predict(X))
    assert same_decisions(pickle.loads(pickle.dumps(loaded)), front, X)
    loaded.save(tmp_path / "again")


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_fronts_saved_by_every_release_still_open(folder):
    _, parts, supplied = KINDS[folder.name]
    expected, found = (
        json.loads((folder / "answers.json").read_text()),
        answers(ff.load(folder, supplied), parts[2].X),
    )
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], atol=1e-5)


def test_this_format_has_a_fixture_of_each_kind():
    assert {path.name for path in (FIXTURES / f"v{storage.VERSION}").iterdir()} == set(KINDS)


def test_what_cannot_be_saved_must_be_supplied_and_must_be_the_same(tmp_path):
    forest = RandomForestClassifier(5, min_samples_leaf=9, random_state=0)
    neighbours = make_pipeline(KNNImputer(), LogisticRegression())
    for name, model, wrong in [
        ("forest", forest, RandomForestClassifier(5, random_state=1).fit(*ARRAYS[0][:2])),
        ("neighbours", neighbours, LogisticRegression()),
    ]:
        (front := repaired(model, ARRAYS)).save(tmp_path / name)
        assert same_decisions(front, ff.load(tmp_path / name, model), ARRAYS[2].X)
        assert not any(ARRAYS[0].X[7].tobytes() in path.read_bytes() for path in (tmp_path / name).rglob("*.*"))
        with pytest.raises(ff.InputError, match="model="):
            ff.load(tmp_path / name)
        with pytest.raises(ff.InputError, match="is not the"):
            ff.load(tmp_path / name, wrong)
    with pytest.raises(ff.InputError, match="do not fit"):
        ff.load(FIXTURES / "v1/own-module", mlp())


def test_no_rows_own_values_are_saved(tmp_path):
    X, y, s = TABLES[0]
    X = X.assign(
        name=[f"Person{n}" for n in range(600)], town=["Lonelytown", *["Bigtown", "Othertown"] * 299, "Bigtown"]
    )
    ff.train(
        X.set_axis(X.name),
        y,
        sensitive_features=s.to_numpy(),
        validation=(X[:300].assign(noise=0), y[:300], s[:300]),
        assume="independent_rows",
    ).save(tmp_path, report=True)
    assert not any(word in path.read_bytes() for word in (b"Person", b"Lonelytown") for path in tmp_path.rglob("*.*"))


def test_nothing_is_replaced_unless_forced_and_never_another_folder(front, tmp_path):
    front.save(tmp_path / "front", report=True)
    (mine := tmp_path / "front/notes.txt").write_text("mine")
    with pytest.raises(ff.InputError, match="force"):
        front.save(tmp_path / "front")
    ff.Front(front[:2], front.record).save(tmp_path / "front", force=True)
    assert len(ff.load(tmp_path / "front")) == 2 and not (tmp_path / "front/report.html").exists()
    for path in (tmp_path, mine):
        with pytest.raises(ff.InputError, match="not a saved front"):
            front.save(path, force=True)
    assert mine.read_text() == "mine"


def fatal_after(calls, function):
    return lambda *args, **options: os._exit(1) if next(calls, None) is None else function(*args, **options)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_save_killed_at_any_step_leaves_one_front_whole(tmp_path):
    """A child process exits, with no clean-up, just before its nth change to the folder."""
    old, new = ff.load(FIXTURES / "v1/linear"), ff.load(FIXTURES / "v1/pipeline")
    kept = []
    for step in range(100):
        old.save(folder := tmp_path / str(step))
        if not (child := os.fork()):
            calls = iter(range(step))
            for name in ("replace", "unlink", "fsync", "mkdir"):
                setattr(os, name, fatal_after(calls, getattr(os, name)))
            try:
                new.save(folder, force=True)
            finally:
                os._exit(0)
        finished = not os.waitpid(child, 0)[1]
        table = ff.load(folder).table
        kept.append(table.equals(old.table))
        assert kept[-1] or table.equals(new.table)
        if finished:
            break
    assert kept == sorted(kept, reverse=True) and kept.count(True) > 5 and not kept[-1]


def edit_manifest(change):
    def damage(folder):
        manifest = json.loads((folder / "manifest.json").read_text())
        change(manifest)
        (folder / "manifest.json").write_text(json.dumps(manifest))

    return damage


def name_a_program(manifest):
    manifest["content"]["record"]["predictors"][0]["model"]["kind"] = "subprocess.Popen"
    manifest["checksum"] = storage._checksum(manifest["content"])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda folder: (folder / "manifest.json").unlink(), "no manifest"),
        (lambda folder: (folder / "manifest.json").write_text('{"format": "fairf'), "damaged"),
        (lambda folder: next((folder / "data").iterdir()).unlink(), "damaged"),
        (lambda folder: next((folder / "data").iterdir()).write_bytes(b"x"), "checksum"),
        (edit_manifest(lambda manifest: manifest.update(version=99)), "newer fairfront"),
        (edit_manifest(lambda manifest: manifest["content"]["record"]["points"].pop()), "has been changed"),
        (edit_manifest(lambda manifest: manifest["files"].append("../manifest.json")), "not the name"),
        (edit_manifest(name_a_program), "unknown kind"),
    ],
)
def test_a_damaged_or_newer_front_is_named_as_such(damage, cause, tmp_path):
    damage(folder := shutil.copytree(FIXTURES / "v2/linear", tmp_path / "front"))
    with pytest.raises(ff.InputError, match=cause):
        ff.load(folder)


def test_histories_and_dropped_rows_are_kept(tmp_path):
    trained, dropped = (KINDS[kind][0]() for kind in ("trained-network", "module"))
    trained.save(tmp_path / "a"), dropped.save(tmp_path / "b")
    pd.testing.assert_frame_equal(ff.load(tmp_path / "a")[0].history, trained[0].history)
    assert list(ff.load(tmp_path / "b")[-1].dropped) == list(dropped[-1].dropped)


def test_saves_at_the_same_moment_leave_one_whole_front(tmp_path):
    fronts = [ff.load(FIXTURES / "v1" / kind) for kind in ("linear", "mlp")]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(5):
            list(pool.map(lambda front: front.save(tmp_path, force=True), fronts))
            assert any(ff.load(tmp_path).table.equals(front.table) for front in fronts)


@pytest.mark.parametrize("kind", sorted(path.name for path in (FIXTURES / "v1").iterdir()))
def test_a_version_1_front_keeps_its_table_and_choice_and_saves_again(kind, tmp_path):
    _, parts, supplied = KINDS[kind]
    old = ff.load(FIXTURES / "v1" / kind, supplied)
    stored = old.selection
    old.save(tmp_path, report=True)
    new = ff.load(tmp_path, supplied)
    assert new.table.equals(old.table) and same_decisions(old, new, parts[2].X)
    new.select(max_gap=0.6)
    assert (old.selection.verdicts, new.selection.chosen) == (
        ff.load(tmp_path, supplied).selection.verdicts,
        stored.chosen,
    )
    for point, now, then in zip(new, new.selection.verdicts, stored.verdicts):
        assert now == then or point.original  # version 1 did not test an original that was beaten
    assert new.selection.bounds == pytest.approx(stored.bounds)


def test_a_standard_class_with_a_part_replaced_must_be_supplied(tmp_path):
    transformers = optional("transformers")
    config = transformers.BertConfig(
        vocab_size=20, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
    )
    model = transformers.BertForSequenceClassification(config)
    model.bert.pooler.activation = torch.nn.ReLU()
    parts = [part._replace(X=(part.X * 3 + 10).clip(0, 19).astype(int)) for part in ARRAYS]
    (front := repaired(model, parts, parameters="last")).save(tmp_path)
    assert same_decisions(front, ff.load(tmp_path, model), parts[2].X)
    with pytest.raises(ff.InputError, match="model="):
        ff.load(tmp_path)
