"""`Steering` in the Hugging Face Trainer and in Lightning."""

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from tests.methods.test_own_loop import NEW, TRAINING, logits, steering_to
from tests.models.test_hugging_face import SIZES, VOCABULARY, posts, tokenizer
from tests.optional import optional, torch
from tests.support import PARITY, Part, gap, mlp, numbers

transformers, datasets, peft, lightning = map(optional, ["transformers", "datasets", "peft", "lightning"])


def many_posts(seeds):
    X, y, s = zip(*(posts(seed)[:3] for seed in seeds))
    return Part(pd.concat(X, ignore_index=True), np.concatenate(y), np.concatenate(s))


def tokenized(part):
    return datasets.Dataset.from_dict({"text": list(part.X), "label": part.y, **tokenizer()(list(part.X))})


def steered_trainer(folder, training, validation, lora=False, **arguments):
    torch.manual_seed(0)
    sizes = SIZES | {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    config = transformers.BertConfig(vocab_size=len(VOCABULARY), initializer_range=0.1, **sizes)
    model = transformers.BertForSequenceClassification(config)
    if lora:
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", target_modules=["query", "value"]))
    usual = {"learning_rate": 0.01, "eval_strategy": "epoch", "save_strategy": "epoch", "use_cpu": True}
    usual |= {"per_device_train_batch_size": 32, "per_device_eval_batch_size": 256, "disable_tqdm": True}
    return steering_to(0.3, part=training, validation=validation[1:]).trainer(
        model,
        transformers.TrainingArguments(str(folder), **usual | arguments),
        train_dataset=tokenized(training),
        eval_dataset=tokenized(validation),
        processing_class=tokenizer(),
    )


@pytest.mark.parametrize("lora", [False, True])
def test_the_trainer_ends_at_the_tolerance(lora, tmp_path):
    training, validation, new = many_posts(range(12)), many_posts(range(20, 24)), many_posts(range(30, 50))
    trainer = steered_trainer(tmp_path, training, validation, lora, gradient_accumulation_steps=2, num_train_epochs=4)
    trainer.train()
    decided = trainer.predict(tokenized(new)).predictions.argmax(axis=1)
    assert gap(decided, new) == pytest.approx(0.3, abs=0.05)
    assert np.mean(decided == new.y) > 0.8


def test_the_trainer_resumes_and_its_checkpoints_are_certified(tmp_path):
    training, validation, holdout = many_posts([0, 1]), many_posts([2]), many_posts([3, 4])
    whole = steered_trainer(tmp_path / "whole", training, validation)
    whole.train()
    resumed = steered_trainer(tmp_path / "resumed", training, validation)
    resumed.train(str(tmp_path / "whole/checkpoint-19"))
    expected = whole.predict(tokenized(holdout)).predictions
    np.testing.assert_allclose(resumed.predict(tokenized(holdout)).predictions, expected, atol=1e-5)

    load = transformers.AutoModelForSequenceClassification.from_pretrained
    models = {path.name: load(path) for path in sorted((tmp_path / "whole").glob("checkpoint-*"))}
    front = ff.front_of(models, validation=validation, holdout=holdout, tokenizer=tokenizer())
    (last,) = (point for point in front if point.label == "checkpoint-57")
    assert last.predict(holdout.X).tolist() == expected.argmax(axis=1).tolist()


def test_lightning_steers_validates_and_resumes(tmp_path):
    validation = numbers(2000, 5)

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network, self.steering = mlp(), steering_to(0.1, validation=validation[1:])

        def training_step(self, batch):
            rows = np.random.default_rng(self.current_epoch).permutation(len(TRAINING.y))[batch[1]]  # as resumed
            return self.steering(self.network(torch.tensor(TRAINING.X[rows]).float()), rows)

        def validation_step(self, batch):
            return {"logits": self.network(batch[0]), "rows": batch[1]}

        def configure_callbacks(self):
            return self.steering.callback()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.003)

    def loader(part):
        rows = torch.utils.data.TensorDataset(torch.tensor(part.X).float(), torch.arange(len(part.y)))
        return torch.utils.data.DataLoader(rows, 100)

    def fitted(epochs, checkpoint=None):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer, module = (
            lightning.Trainer(max_epochs=epochs, accelerator="cpu", default_root_dir=tmp_path, **quiet),
            Module(),
        )
        trainer.fit(module, loader(TRAINING), loader(validation), ckpt_path=checkpoint)
        return logits(module.network, NEW)[:, 0], trainer.checkpoint_callback.best_model_path

    whole, _ = fitted(6)
    assert gap(whole > 0, NEW) == pytest.approx(0.1, abs=0.04)
    np.testing.assert_allclose(fitted(6, fitted(3)[1])[0], whole, atol=1e-5)


@pytest.mark.parametrize("shuffled", ["train_dataset", "eval_dataset"])
def test_a_dataset_in_another_order_is_refused(shuffled, tmp_path):
    training, validation = many_posts([0]), many_posts([1])
    usual = steered_trainer(tmp_path, training, validation)
    given = {"train_dataset": tokenized(training), "eval_dataset": tokenized(validation)}
    given[shuffled] = given[shuffled].shuffle(0)
    with pytest.raises(ff.InputError, match=f"labels in {shuffled}"):
        usual.steering.trainer(usual.model, usual.args, **given)


def test_shares_of_raters_are_cut():
    shares = TRAINING._replace(y=0.2 + 0.5 * TRAINING.y)
    scores = torch.tensor(TRAINING.X[:50, 0], requires_grad=True)
    cut = steering_to(0.1, part=shares, label_threshold=0.5)
    assert cut(scores, np.arange(50)) == steering_to(0.1)(scores, np.arange(50))


def test_a_model_that_was_steered_on_a_table_is_saved_with_sigmoid_heads(tmp_path):
    part = many_posts([0])
    labels = pd.DataFrame({"rude": part.y, "red": (part.s == "red") * 1})
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=len(VOCABULARY), **SIZES))
    steering = ff.Steering(labels, sensitive_features=part.s, constraints=ff.Constraint(PARITY, max_gap=0.5))
    arguments = transformers.TrainingArguments(str(tmp_path), use_cpu=True)
    rows = tokenized(part).remove_columns("label")
    steering.trainer(model, arguments, train_dataset=rows, processing_class=tokenizer()).save_model()
    assert transformers.AutoConfig.from_pretrained(tmp_path).problem_type == "multi_label_classification"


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
        table = datasets.Dataset.from_dict({"team": team, "label": label, "x": label + np.sin(np.arange(900) + seed)})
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
        ff.audit(y, np.resize(["fine", "rude", "vile"], 900), sensitive_features=team, task="multiclass")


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


def test_a_plain_loop_steers_three_classes_to_their_tolerance():
    random = np.random.default_rng(0)
    team = random.integers(2, size=3_000)
    X = np.column_stack([random.normal(size=3_000) + team, team])
    y = np.digitize(X[:, 0] + random.normal(size=3_000) / 2, [0, 1])
    steering = ff.Steering(y, sensitive_features=team, constraints=ff.Constraint(PARITY, max_gap=0.1))
    torch.manual_seed(0)
    model, features = torch.nn.Linear(2, 3), torch.tensor(X, dtype=torch.float32)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(1_500):
        batch = random.integers(3_000, size=128)
        optimizer.zero_grad()
        steering(model(features[batch]), batch).backward()
        optimizer.step()

    def gap(classes):
        return pd.get_dummies(classes).groupby(team).mean().diff().abs().max().max()

    decided = model(features).argmax(1).numpy()
    assert gap(y) > 0.25 and gap(decided) < 0.14 and np.mean(decided == y) > 0.6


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
