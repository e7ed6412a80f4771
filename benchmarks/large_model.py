"""Fair-IJ and the path on every parameter of a fine-tuned MiniLM, and a short CPT fine-tuning run, on HateXplain."""

import resource
import subprocess
import sys

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import fairfront as ff
from benchmarks import datasets
from benchmarks.measures import gap_and_error, stopwatch
from fairfront.data.text import DEFAULT_ENCODER

TUNED = datasets.RESULTS / "minilm"
PARITY = "demographic_parity"


def fine_tune(train):
    """An ordinary training loop, which knows nothing of fairness."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForSequenceClassification.from_pretrained(DEFAULT_ENCODER, num_labels=2).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5)
    for _ in range(2):
        for rows in torch.randperm(len(train.y)).split(32):
            tokens = tokenizer(list(train.X[rows]), padding=True, truncation=True, max_length=128, return_tensors="pt")
            optimizer.zero_grad()
            model(**tokens.to(device), labels=torch.tensor(train.y[rows], device=device)).loss.backward()
            optimizer.step()
    model.save_pretrained(TUNED)


def one_job(job, train, validation, test):
    if job == "cpt":
        train, validation = datasets.take(train, slice(800)), datasets.take(validation, slice(600))
    rows = {"sensitive_features": train.s, "validation": validation, "constraints": PARITY}
    with stopwatch() as watch:
        if job == "cpt":
            front = ff.train(
                train.X,
                train.y,
                **rows,
                method="cpt",
                finetune=True,
                references=[(2, 1), (1, 2)],
                epochs=2,
                batch_size=32,
            )
        else:
            model, tokenizer = (
                AutoModelForSequenceClassification.from_pretrained(TUNED),
                AutoTokenizer.from_pretrained(DEFAULT_ENCODER),
            )
            front = ff.repair(model, train.X, train.y, **rows, method=job, parameters="all", tokenizer=tokenizer)
    ends = [
        gap_and_error(point.predict(test.X), test, PARITY)
        for point in (min(front, key=lambda p: not p.original), front[-1])
    ]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{job}: {watch.seconds:.0f} s, {peak:.2f} GB; test (gap, error) from",
        " to ".join(f"({g:.3f}, {e:.3f})" for g, e in ends),
    )
    print(front.table[["accuracy", "gap", "validation_gap"]].round(3).T.to_string(), front.record.settings, flush=True)


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument(
        "--job", choices=["tune", "path", "fair-ij", "cpt"], help="one job; by default each in its own process"
    )
    arguments = parser.parse_args()
    parts = datasets.split(datasets.load(arguments.data, "hatexplain"), 0)
    if arguments.job == "tune":
        fine_tune(parts[0])
    elif arguments.job:
        one_job(arguments.job, *parts)
    else:
        for job in ("tune", "path", "fair-ij", "cpt"):
            subprocess.run([sys.executable, "-m", __spec__.name, *sys.argv[1:], "--job", job], check=True)
