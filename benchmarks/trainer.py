"""`Steering` in the Hugging Face Trainer: where a fine-tuned transformer ends on new rows, and what a step costs.

Each fine-tuning takes about five minutes on one core that computes in bfloat16, and three times as long on another.
"""

import tempfile
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
import torch
import transformers

import fairfront as ff
from benchmarks import datasets
from benchmarks.datasets import Part
from benchmarks.measures import show, stopwatch
from fairfront.data.text import DEFAULT_ENCODER

PARITY, FALSE_ALARMS = "demographic_parity", "false_positive_rate_parity"
TOLERANCES = {PARITY: 0.1, FALSE_ALARMS: 0.05}
BATCH, MOST_TOKENS = 16, 40
TIMED_STEPS, TIMED_TOKENS = 10, 64


def posts_about_race(folder):
    """Two groups of thousands of posts, so that a test gap is sure to about 0.02."""
    posts = pd.read_csv(folder / "hatexplain/posts.csv.gz")
    return Part(posts.text.to_numpy(), posts.hate.to_numpy(int), posts.race.notna().to_numpy())


def items(tokenizer, part):
    tokens = tokenizer(list(part.X), truncation=True, max_length=MOST_TOKENS)["input_ids"]
    return [{"input_ids": own, "labels": int(label)} for own, label in zip(tokens, part.y)]


def arguments(folder, **options):
    quiet = {"report_to": [], "disable_tqdm": True, "save_strategy": "no", "logging_strategy": "no"}
    sizes = {"per_device_train_batch_size": BATCH, "per_device_eval_batch_size": BATCH}
    return transformers.TrainingArguments(folder, use_cpu=not torch.cuda.is_available(), **quiet, **sizes, **options)


def fine_tuned(encoder, parts, constraint, seed, steered, epochs, bf16):
    train, validation, test = parts
    transformers.set_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=2, dtype=torch.float32)
    steering = ff.Steering(train.y, sensitive_features=train.s, constraints=constraint, validation=validation[1:])
    evaluations = {"eval_strategy": "steps", "eval_steps": 1 / (3 * epochs)}
    with tempfile.TemporaryDirectory() as folder:
        trainer = (steering.trainer if steered else transformers.Trainer)(
            model,
            arguments(folder, num_train_epochs=epochs, seed=seed, bf16=bf16, **evaluations),
            train_dataset=items(tokenizer, train),
            eval_dataset=items(tokenizer, validation),
            processing_class=tokenizer,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        found = {"trained": figures(trainer, items(tokenizer, test), test)}
        if steered:
            with stopwatch() as landing:
                excess = trainer.land()
            found["landed"] = figures(trainer, items(tokenizer, test), test)
            found["landed"] |= {"validation excess": excess, "seconds": landing.seconds}
    return pd.DataFrame(found).T


def figures(trainer, dataset, test):
    decided = trainer.predict(dataset).predictions.argmax(axis=1)

    def gap(counted):
        return np.ptp([decided[counted & (test.s == group)].mean() for group in np.unique(test.s)])

    return {PARITY: gap(test.y >= 0), FALSE_ALARMS: gap(test.y == 0), "accuracy": np.mean(decided == test.y)}


class StepTimes(transformers.TrainerCallback):
    def __init__(self):
        self.ends = []

    def on_step_end(self, *_, **__):
        self.ends.append(time.perf_counter())


def step_seconds(model, steered):
    """The median of the steps. The weights and tokens are random, which a step's time does not depend on."""
    random, rows = np.random.default_rng(0), 20_000
    y, group = random.integers(2, size=rows), random.integers(5, size=rows)
    tokens = random.integers(1_000, size=(rows, TIMED_TOKENS))
    dataset = [{"input_ids": torch.as_tensor(own), "labels": int(label)} for own, label in zip(tokens, y)]
    steering = ff.Steering(y, sensitive_features=group, constraints=ff.Constraint("equalized_odds", max_gap=0.05))
    make, times = steering.trainer if steered else transformers.Trainer, StepTimes()
    with tempfile.TemporaryDirectory() as folder:
        trainer = make(model, arguments(folder, max_steps=TIMED_STEPS), train_dataset=dataset, callbacks=[times])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return np.median(np.diff(times.ends))


def overhead(config, rounds):
    model = transformers.AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
    plain, steered = np.median(
        [[step_seconds(model, steers) for steers in (False, True)] for _ in range(rounds)], axis=0
    )
    return {"plain ms": 1000 * plain, "steered ms": 1000 * steered, "added": steered / plain - 1}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    parser = datasets.parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=["gaps", "steps"])
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--criteria", nargs="+", default=list(TOLERANCES))
    parser.add_argument("--epochs", type=int, default=3, help="the Trainer's own default")
    parser.add_argument("--float32", action="store_true", help="without mixed precision")
    parser.add_argument("--plain", action="store_true", help="without steering")
    parser.add_argument("--develop", action="store_true", help="stay outside the pool of test rows")
    given = parser.parse_args()
    if "gaps" in given.parts:
        for seed, criterion in product(given.seeds, given.criteria):
            parts = datasets.split(posts_about_race(given.data), seed, given.develop)
            constraint = ff.Constraint(criterion, max_gap=TOLERANCES[criterion])
            found = fine_tuned(given.encoder, parts, constraint, seed, not given.plain, given.epochs, not given.float32)
            show(f"Test figures for {criterion}, seed {seed}", found)
    if "steps" in given.parts:
        show("A step", pd.Series(overhead(transformers.AutoConfig.from_pretrained(given.encoder), rounds=5)).to_frame())
