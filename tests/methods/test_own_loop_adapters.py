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

    frozen = {name: own.clone() for name, own in trainer.model.named_parameters() if not own.requires_grad}
    before = gap(trainer.predict(tokenized(validation)).predictions.argmax(axis=1), validation) - 0.3
    excess = trainer.land()
    decided = trainer.predict(tokenized(validation)).predictions.argmax(axis=1)
    assert gap(decided, validation) == pytest.approx(0.3 + excess)
    assert abs(excess) <= abs(before) + 1e-9
    assert abs(excess) < 0.02 or not lora  # the fully trained toy has its scores in a few heaps, which no line parts
    assert all(torch.equal(own, trainer.model.get_parameter(name)) for name, own in frozen.items())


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


@pytest.mark.parametrize("heads", [1, 2])
def test_sigmoids_are_evaluated_on_whole_numbers_and_stay_a_classifier(heads, tmp_path):
    part = posts(0)
    table = pd.DataFrame({"rude": part.y, "kind": 1 - part.y}).iloc[:, :heads]
    labels = table.to_numpy().squeeze()
    rows = datasets.Dataset.from_dict({"labels": labels, **tokenizer()(list(part.X))})
    config = transformers.BertConfig(vocab_size=len(VOCABULARY), num_labels=heads, **SIZES)
    limit = ff.Constraint(PARITY, max_gap=0.3)
    trainer = ff.Steering(table, sensitive_features=part[2], constraints=limit, validation=(table, part[2])).trainer(
        transformers.BertForSequenceClassification(config),
        transformers.TrainingArguments(str(tmp_path), use_cpu=True, eval_strategy="epoch", num_train_epochs=1),
        train_dataset=rows,
        eval_dataset=rows,
        processing_class=tokenizer(),
    )
    trainer.train()
    scores = trainer.predict(rows).predictions.reshape(labels.shape)
    log_loss = np.mean(np.logaddexp(0, scores) - labels * scores)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(log_loss, abs=0.005)
    assert config.problem_type != "regression"


@pytest.mark.parametrize(
    "options",
    [{"train_sampling_strategy": "group_by_length"}, {"dataloader_drop_last": True}, {"prediction_loss_only": True}],
)
def test_the_validation_gap_is_true_whatever_the_trainers_evaluation_does(options, tmp_path):
    validation = many_posts(range(20, 24))
    trainer = steered_trainer(tmp_path, many_posts(range(6)), validation, num_train_epochs=1, **options)
    trainer.preprocess_logits_for_metrics = lambda scores, _: scores.softmax(dim=1)[:, 1]
    trainer.train()
    excess = trainer.land()
    decided = trainer.model(**tokenizer()(list(validation.X), padding=True, return_tensors="pt")).logits.argmax(dim=1)
    assert gap(decided.numpy(), validation) == pytest.approx(0.3 + excess, abs=0.002)


def test_an_adapter_for_several_heads_must_state_its_sigmoids(tmp_path):
    part = posts(0)
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=len(VOCABULARY), **SIZES))
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", target_modules=["query"]))
    table, limit = pd.DataFrame({"rude": part.y, "kind": 1 - part.y}), ff.Constraint(PARITY, max_gap=0.3)
    rows = datasets.Dataset.from_dict(dict(tokenizer()(list(part.X))))
    with pytest.raises(ff.InputError, match="wherever you open a checkpoint"):
        ff.Steering(table, sensitive_features=part[2], constraints=limit).trainer(
            model, transformers.TrainingArguments(str(tmp_path), use_cpu=True), train_dataset=rows
        )
