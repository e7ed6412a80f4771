"""Repairing a fine-tuned MiniLM on HateXplain, against fine-tuning it again with a fairret penalty.

The first run fine-tunes the model and keeps it. Each job then takes up to three minutes, and "deep" about ten.
"""

import copy
import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import fairfront as ff
from benchmarks import datasets
from benchmarks.measures import constant_error, envelope, gap_and_error, price, show, stopwatch
from fairfront.data.text import DEFAULT_ENCODER

PARITY = "demographic_parity"
STRENGTHS = [0.03, 0.1, 0.3]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOKENIZER = AutoTokenizer.from_pretrained(DEFAULT_ENCODER)


def tokens(texts):
    return TOKENIZER(list(texts), padding=True, truncation=True, max_length=128, return_tensors="pt").to(DEVICE)


def fine_tune(model, train, epochs, strength=0.0):
    """An ordinary training loop, in place. With a `strength`, fairret's penalty is added for the groups in a batch."""
    from fairret.loss import NormLoss
    from fairret.statistic import PositiveRate

    torch.manual_seed(0)
    optimizer, penalty = torch.optim.AdamW(model.train().parameters(), 5e-5), NormLoss(PositiveRate())
    for _ in range(epochs):
        for rows in torch.randperm(len(train.y)).split(64 if strength else 32):
            output = model(**tokens(train.X[rows]), labels=torch.tensor(train.y[rows], device=DEVICE))
            groups = torch.tensor(train.s[rows][:, None] == np.unique(train.s[rows])).to(output.logits)
            optimizer.zero_grad()
            (output.loss + (strength and strength * penalty(output.logits.diff(), groups))).backward()
            optimizer.step()
    return model.eval()


@torch.no_grad()
def forward(run, texts):
    """One pass, in batches of like length."""
    order = np.argsort([len(text) for text in texts])
    return torch.cat([run(tokens(texts[order[at : at + 32]])) for at in range(0, len(order), 32)])[np.argsort(order)]


def decisions(model, texts):
    return forward(lambda batch: model(**batch).logits, texts).argmax(dim=1).cpu().numpy()


def figures(found, before, test):
    gap, error = gap_and_error(before, test, PARITY)
    gaps, errors = envelope([(0, constant_error(test)), *(gap_and_error(d, test, PARITY) for d in found)]).T
    least = min(gap_and_error(d, test, PARITY) for d in found if 0 < d.mean() < 1)
    halved = 100 * (np.interp(gap / 2, gaps, errors) - error)
    return {
        "price": price(found, before, test, PARITY),
        "at half the gap": halved,
        "least gap": least[0],
        "its error": least[1],
    }


def last_layer(model, train, validation, test):
    """The default repairs. Their models differ in the last layer alone, so the test rows go through the body once."""
    with stopwatch() as one_pass:
        decisions(model, np.r_[train.X, validation.X])
    yield "one forward pass", one_pass.seconds, None
    features = forward(lambda batch: model.bert(**batch).pooler_output, test.X)
    for method in ("path", "fair-ij"):
        with stopwatch() as watch:
            front = repair(model, train, validation, method=method)
        yield method, watch.seconds, [point.model.classifier(features).argmax(dim=1).cpu().numpy() for point in front]
    with stopwatch() as watch, tempfile.TemporaryDirectory() as folder:
        front.save(Path(folder) / "front")
    yield "saving a front", watch.seconds, None


def repair(model, train, validation, **options):
    rows = {"sensitive_features": train.s, "validation": validation, "constraints": PARITY}
    return ff.repair(model, train.X, train.y, **rows, tokenizer=TOKENIZER, **options)


def deep(model, train, validation, test):
    with stopwatch() as watch:
        front = repair(model, train, validation, parameters="all")
    yield 'path, parameters="all"', watch.seconds, [point.predict(test.X) for point in front]


def fairret(model, train, validation, test):
    with stopwatch() as watch:
        models = [fine_tune(copy.deepcopy(model), train, 1, strength) for strength in STRENGTHS]
    yield "fairret, one epoch at each of three strengths", watch.seconds, [decisions(each, test.X) for each in models]


JOBS = {"repair": last_layer, "fairret": fairret, "deep": deep}

if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--job", choices=JOBS, default="repair")
    parser.add_argument("--model", type=Path, default=datasets.RESULTS / "minilm", help="where the model is kept")
    arguments = parser.parse_args()
    parts = datasets.split(datasets.load(arguments.data, "hatexplain"), 0)
    if not arguments.model.exists():
        torch.manual_seed(0)
        fresh = AutoModelForSequenceClassification.from_pretrained(DEFAULT_ENCODER, num_labels=2)
        fine_tune(fresh.to(DEVICE), parts[0], 2).save_pretrained(arguments.model)
    tuned = AutoModelForSequenceClassification.from_pretrained(arguments.model).to(DEVICE).eval()
    before = decisions(tuned, parts[2].X)
    table = {
        name: {"seconds": seconds} | (figures(found, before, parts[2]) if found else {})
        for name, seconds, found in JOBS[arguments.job](tuned, *parts)
    }
    title = "From a test gap of {:.3f} and an error of {:.3f}".format(*gap_and_error(before, parts[2], PARITY))
    show(
        f"{title}; peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB", pd.DataFrame(table).T
    )
