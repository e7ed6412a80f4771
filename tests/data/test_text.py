import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairfront as ff
from fairfront.data import text
from tests.support import PARITY, Part, gap, same_decisions


def reviews(rows, seed=0):
    """Reviews of cats are more often kind, and their tone is sometimes unclear."""
    random = np.random.default_rng(seed)
    s = random.integers(2, size=rows)
    y = (random.random(rows) < 0.3 + 0.4 * s).astype(int)
    tone = np.where(random.random(rows) < 0.5, "here", np.array(["awful", "lovely"])[y])
    texts = [
        f"The {['truck', 'cat'][g]} was {t} on day {n}" for g, t, n in zip(s, tone, random.integers(9999, size=rows))
    ]
    return Part(pd.Series(texts, name="review"), y, s)


TRAINING, TEST = reviews(900), reviews(300, 1)


@pytest.mark.parametrize("method", ["repair", "cpt+"])
@pytest.mark.slow
def test_a_saved_text_front_predicts_from_raw_text(method, tmp_path):
    front = ff.train(**TRAINING.fit, method=method, constraints=PARITY)
    assert gap(front[-1].predict(TEST.X), TEST) < gap(front[0].predict(TEST.X), TEST) / 2
    front.save(tmp_path)
    assert same_decisions(front[:2], ff.load(tmp_path)[:2], list(TEST.X[:40]))
    assert not any(b"was lovely" in path.read_bytes() for path in tmp_path.rglob("*.*"))


def test_the_default_head_is_the_papers_and_jigsaws_format_is_read():
    shares = pd.DataFrame(
        {"white": np.where(TRAINING.s, 0.8, np.nan), "black": np.where(TRAINING.X.index % 3, np.nan, 0.5)}
    )
    toxicity = TRAINING.y * 0.5 + 0.2
    front = ff.train(
        TRAINING.X, toxicity, sensitive_features=ff.Memberships(shares), label_threshold=0.5, method="cpt", epochs=1
    )
    assert [tuple(p.shape) for p in front[0].model.parameters()] == [(384, 384), (384,), (1, 384), (1,)]
    assert front[0].audit.groups == ["white", "black"]


def test_embeddings_are_computed_once(monkeypatch):
    embedder = text.Embedder(text.DEFAULT_ENCODER)
    expected = text.load_encoder(text.DEFAULT_ENCODER).encode(list(TEST.X[:20]))
    embedder.remember(TEST.X[:20])
    monkeypatch.setattr(text, "_shared_encoder", None)
    np.testing.assert_allclose(embedder(TEST.X[:20][::-1]), expected[::-1], atol=1e-5)


def test_a_missing_extra_or_model_says_what_to_install(monkeypatch, tmp_path):
    with pytest.raises(ff.InputError, match="install the model"):
        ff.train(**TRAINING.fit, encoder=tmp_path / "absent" / "model")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ff.InputError, match=r"fairfront\[text\]"):
        ff.train(**TRAINING.fit, encoder="other")


def test_a_text_pipeline_is_repaired():
    model = make_pipeline(TfidfVectorizer(min_df=3), LogisticRegression()).fit(TRAINING.X, TRAINING.y)
    front = ff.repair(model, **TRAINING.fit, validation=reviews(600, 2), constraints=PARITY)
    assert gap(front[-1].model.predict(TEST.X), TEST) < 0.2 < gap(model.predict(TEST.X), TEST)


def test_the_encoder_can_be_fine_tuned_and_saved(tmp_path):
    front = ff.train(**reviews(150).fit, finetune=True, method="cpt", references=[(1, 1)], epochs=1, batch_size=32)
    before = text.load_encoder(text.DEFAULT_ENCODER)[0].auto_model.encoder.layer[0].output.dense.weight
    assert not front[0].model.encoder.encoder.layer[0].output.dense.weight.equal(before)
    front.save(tmp_path)
    np.testing.assert_allclose(
        ff.load(tmp_path)[0].predict_proba(TEST.X[:20]), front[0].predict_proba(TEST.X[:20]), atol=1e-6
    )


def test_a_hugging_face_classifier_of_three_classes_is_read_by_its_own_label_names(tmp_path):
    import torch
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

    tokenizer, names = AutoTokenizer.from_pretrained(text.DEFAULT_ENCODER), np.array(["worst", "best", "fair"])
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    untrained = BertForSequenceClassification(
        BertConfig(**sizes, initializer_range=0.3, id2label=dict(enumerate(names.tolist())))
    )
    training, validation = (
        part._replace(y=part.y * (1 + part.X.index.to_numpy() % 2)) for part in (reviews(800), reviews(400, 2))
    )
    schedule = {"references": [(9, 1)], "epochs": 25, "learning_rate": 0.01}
    model = ff.train(**training.fit, model=untrained, tokenizer=tokenizer, task="multiclass", **schedule)[0].model
    training, validation = (part._replace(y=names[part.y]) for part in (training, validation))
    options = {"tokenizer": tokenizer, "parameters": "last", "constraints": PARITY, "points": 4}
    front = ff.repair(model, **training.fit, validation=validation, **options)
    assert front[-1].classes == list(names) and front[-1].validation_gap < front[0].validation_gap / 2
    logits = front[-1].model(**tokenizer(list(TEST.X[:40]), padding=True, return_tensors="pt")).logits
    front.save(tmp_path)
    assert list(ff.load(tmp_path)[-1].predict(TEST.X[:40])) == list(names[logits.argmax(dim=1)])


@pytest.mark.parametrize(("method", "parameters"), [("path", "last"), ("path", "all"), ("fair-ij", "all")])
@pytest.mark.slow
def test_a_hugging_face_classifier_is_repaired_from_raw_text(method, parameters, tmp_path):
    import torch
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

    tokenizer = AutoTokenizer.from_pretrained(text.DEFAULT_ENCODER)
    torch.manual_seed(0)
    config = BertConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8, initializer_range=0.3
    )
    part = reviews(400)
    trained = ff.train(
        **part.fit,
        model=BertForSequenceClassification(config),
        tokenizer=tokenizer,
        references=[(9, 1)],
        epochs=25,
        learning_rate=0.01,
    )
    model = trained[0].model
    options = {
        "tokenizer": tokenizer,
        "method": method,
        "parameters": parameters,
        "points": 4,
        "curvature_rows": 64,
        "damping": 0.1,
    }
    front = ff.repair(model, **part.fit, validation=reviews(200, 2), constraints=PARITY, **options)
    assert type(front[-1].model) is BertForSequenceClassification
    assert front[-1].validation_gap < front[0].validation_gap / 2
    front.save(tmp_path)
    assert same_decisions(front, ff.load(tmp_path), TEST.X[:40])


def test_few_texts_all_steer_and_no_fold_embeds_them_again(monkeypatch):
    monkeypatch.setenv("FAIRFRONT_CACHE", "")
    encoder, embedded = text.load_encoder(text.DEFAULT_ENCODER), []

    class Counting:
        def encode(self, texts, **options):
            embedded.extend(texts)
            return encoder.encode(texts, **options)

    monkeypatch.setattr(text, "_shared_encoder", lambda *_: Counting())
    front = ff.train(**TRAINING.fit, constraints=PARITY)
    assert any("cross-fitting" in note for note in front.notes)
    assert len(embedded) <= 2 * len(TRAINING.y)
    assert gap(front.select(max_gap=0.5).predict(TEST.X), TEST) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["trained", "logged"])
def test_an_encoder_that_is_saved_over_is_refused_by_its_front_and_used_by_the_next(kind, tmp_path):
    encoder, folder, rows = text.load_encoder(text.DEFAULT_ENCODER), str(tmp_path / "encoder"), reviews(300)
    X = rows.X if kind == "trained" else pd.DataFrame({"review": rows.X, "score": 0.3 + 0.4 * rows.y})

    def made():
        given = {"y": rows.y, "sensitive_features": rows.s, "encoder": folder, "constraints": "demographic_parity"}
        if kind == "trained":
            return ff.train(X, **given)
        other = reviews(300, 1)
        validation = (pd.DataFrame({"review": other.X, "score": 0.3 + 0.4 * other.y}), other.y, other.s)
        return ff.repair("score", X, **given, text="review", validation=validation, points=3)

    encoder.save(folder)
    front = made()
    front.save(tmp_path / "front")
    before = front[-1].decision_function(X)
    encoder.save(folder)
    assert np.array_equal(ff.load(tmp_path / "front")[-1].decision_function(X), before)

    encoder[0].auto_model.encoder.layer[0].output.dense.weight.data *= 1.3
    encoder.save(folder)
    for stale in (front, ff.load(tmp_path / "front")):
        with pytest.raises(ff.InputError, match="has changed since"):
            stale[-1].predict(X)
    later = made()[-1].predictor
    embedder = later.reader if kind == "trained" else later.base.embedder
    assert embedder(X[:5]) == pytest.approx(encoder.encode(list(rows.X[:5])), abs=1e-4)
