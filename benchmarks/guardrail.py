"""Repairing `unitary/toxic-bert` on ToxiGen and HateXplain, against DFR on the same features.

The body's features are kept after the first run. Each part takes about ten minutes on two cores.
"""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

import fairfront as ff
from benchmarks import datasets
from benchmarks.datasets import Part
from benchmarks.levels import dfr, toxigen, worst_cell
from benchmarks.measures import show, stopwatch

MODEL = "unitary/toxic-bert"
WORST = "worst_group_accuracy"


@torch.no_grad()
def forward(classify, run, texts):
    """One pass, in batches of like length."""
    order = np.argsort([len(text) for text in texts])
    batches = (list(texts[order[at : at + 32]]) for at in range(0, len(order), 32))
    tokens = (classify.tokenizer(batch, padding=True, truncation=True, return_tensors="pt") for batch in batches)
    return torch.cat([run(batch.to(classify.device)) for batch in tokens]).cpu()[np.argsort(order)].numpy()


def features_of(classify, name, posts):
    path = datasets.RESULTS / f"toxic-bert-{name}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        np.save(path, forward(classify, lambda batch: classify.model.bert(**batch).pooler_output, posts.X))
    return posts._replace(X=np.load(path))


def quality(layer, case, seed, develop):
    """The real last layer on the body's features. A slope of 1 stands in for the body, and changes nothing."""
    train, validation, test = datasets.split(case, seed, develop)
    module = torch.nn.Sequential(torch.nn.PReLU(init=1.0), layer)
    rows = {"sensitive_features": train.s, "validation": validation, "holdout": test, "clusters": False}
    decisions = {"as shipped": layer(torch.tensor(test.X))[:, 0].numpy(force=True) > 0}
    for criterion in (WORST, "equalized_odds"):  # with no tolerance, the holdout plays no part in the choice
        front = ff.repair(module, train.X, train.y, **rows, constraints=criterion, output_index=0)
        decisions[criterion] = front.select().predict(test.X)
    both = Part(*(np.concatenate(each) for each in zip(train, validation)))
    decisions["DFR"] = dfr(train, validation, both)(test.X)
    figures = {
        name: {"accuracy": np.mean(own == test.y), "worst": worst_cell(own, test)} for name, own in decisions.items()
    }
    figures["the first less DFR"] = {key: figures[WORST][key] - figures["DFR"][key] for key in figures[WORST]}
    return pd.DataFrame(figures).unstack()


def served(classify, posts):
    """The whole job on the texts: its time in forward passes, and what `pipeline` makes of the exported folder."""
    train, validation, test = datasets.split(posts, 0)
    with stopwatch() as one_pass:
        before = forward(classify, lambda batch: classify.model(**batch).logits, np.r_[train.X, validation.X, test.X])
    rows = {"sensitive_features": train.s, "validation": validation, "holdout": test, "constraints": WORST}
    with stopwatch() as repairing:
        point = ff.repair(classify, train.X, train.y, **rows, output_index="toxic").select()
    print(f"One pass took {one_pass.seconds:.0f} s, and the repair {repairing.seconds:.0f} s.")
    with tempfile.TemporaryDirectory() as folder:
        point.export(Path(folder) / "model")
        cut = json.loads((Path(folder) / "model/decision.json").read_text())["cut"]
        serve = transformers.pipeline("text-classification", str(Path(folder) / "model"), top_k=None)
        order = np.argsort([len(text) for text in test.X])
        in_order = serve(list(test.X[order]), truncation=True, batch_size=32)
        answers = [in_order[place] for place in np.argsort(order)]
    heads = list(classify.model.config.id2label.values())
    scores = pd.DataFrame([{each["label"]: each["score"] for each in row} for row in answers])[heads]
    others_before = torch.tensor(before[-len(test.y) :, 1:]).sigmoid().numpy()
    return {
        "seconds of a pass": one_pass.seconds,
        "passes": repairing.seconds / one_pass.seconds,
        "certified accuracy": point.audit.accuracy,
        "served accuracy": np.mean((scores.toxic > cut) == test.y),
        "certified worst cell": point.audit.lowest().value,
        "served worst cell": worst_cell((scores.toxic > cut).to_numpy(), test),
        "most change in another head": np.abs(scores[heads[1:]].to_numpy() - others_before).max(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = datasets.parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=["quality", "served"])
    parser.add_argument("--cases", nargs="+", default=["toxigen", "hatexplain"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--develop", action="store_true", help="stay outside the pool of test rows")
    given = parser.parse_args()
    pipeline = transformers.pipeline("text-classification", MODEL)
    for name in given.cases:
        texts = toxigen(given.data) if name == "toxigen" else datasets.load(given.data, name)
        if "quality" in given.parts:
            case = features_of(pipeline, name, texts)
            last_layer = pipeline.model.classifier.cpu()
            runs = pd.DataFrame([quality(last_layer, case, seed, given.develop) for seed in range(given.seeds)])
            show(f"{name}: the mean of the splits", runs.mean().unstack().join(runs.sem().unstack(), rsuffix=" error"))
            last_layer.to(pipeline.device)
        if "served" in given.parts:
            show(f"{name}: from the texts to a pipeline", pd.Series(served(pipeline, texts)).to_frame(name), 6)
