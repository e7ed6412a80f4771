"""A guardrail that is known only by its scores of texts is corrected through a sentence encoder."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from fairfront.cli import run
from tests.data.test_text import reviews
from tests.support import PARITY, gap, original, same_decisions

pytest.importorskip("sentence_transformers")
TRAINING, VALIDATION, NEW = reviews(500), reviews(800, 1), reviews(400, 2)


def guardrail(texts):
    has = lambda word: np.array([word in text for text in texts])  # noqa: E731
    return 0.35 + 0.3 * has("cat") + 0.3 * has("lovely") - 0.3 * has("awful")


def logged(part, verdicts=False):
    scores = guardrail(part.X)
    return part._replace(X=pd.DataFrame({"review": part.X, "score": (scores > 0.5) * 1 if verdicts else scores}))


def check(front, new, folder, **supplied):
    assert np.array_equal(original(front).predict(new.X), guardrail(NEW.X) > 0.5)
    point = front.select(max_gap=0.55)
    assert gap(point.predict(new.X), new) < gap(guardrail(NEW.X) > 0.5, new) - 0.15
    assert np.array_equal(point.model.predict(new.X), point.predict(new.X))
    front.save(folder)
    assert same_decisions(front, ff.load(folder, **supplied), new.X[:50])
    assert not any(b"was lovely" in path.read_bytes() for path in folder.rglob("*.*"))
    with pytest.raises(ff.InputError, match="Save the front"):
        point.export(folder / "correction.txt")


def test_a_function_is_asked_about_each_text_once(tmp_path):
    asked = Counter()

    def counted(texts):
        asked.update(texts)
        return guardrail(texts)

    front = ff.repair(counted, **TRAINING.fit, validation=VALIDATION, constraints=PARITY, points=8)
    assert max(asked.values()) == 1 and set(VALIDATION.X) <= set(asked)
    check(front, NEW, tmp_path, model=counted)


@pytest.mark.parametrize("verdicts", [False, True])
def test_logged_scores_and_verdicts_are_corrected_by_their_texts(verdicts, tmp_path):
    rows = logged(TRAINING, verdicts).fit | {"validation": logged(VALIDATION, verdicts), "constraints": PARITY}
    assert any("text=" in note for note in ff.repair("score", **rows, points=2).notes)
    front = ff.repair("score", **rows, text="review", points=8)
    assert not any("not withheld" in note for note in front.notes)
    check(front, logged(NEW, verdicts), tmp_path)


def test_the_command_line_repairs_and_serves_logged_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, part in {"training": TRAINING, "validation": VALIDATION, "new": NEW}.items():
        logged(part).X.assign(y=part.y, about=part.s).to_csv(f"{name}.csv", index=False)
    columns = "--text review --score score --label y --group about --constraints demographic_parity --max-gap 0.55"
    assert run(f"repair training.csv --validation validation.csv {columns} --out front".split()) == 0
    assert run(["predict", "front", "new.csv", "--out", "decided.csv"]) == 0
    assert "new to the model" not in capsys.readouterr().err
    expected = ff.load("front").selected().predict(logged(NEW).X)
    assert pd.read_csv("decided.csv").prediction.tolist() == expected.tolist()
