"""Networks on a GPU against the processor of the same machine."""

import warnings

import pandas as pd
import torch

import fairfront as ff
from benchmarks import datasets
from benchmarks import plain_loops as loops
from benchmarks.measures import show, stopwatch
from fairfront.data.text import DEFAULT_ENCODER, Embedder

CORNER = (0.5, 1.0)
"""A coin's error and the widest gap, which every job's front lies within."""


def jobs(folder):
    posts = datasets.load(folder, "hatexplain")
    vectors = datasets.split(posts._replace(X=Embedder(DEFAULT_ENCODER)(pd.Series(posts.X))), 0)
    adult = datasets.encoded(datasets.split(datasets.load(folder, "adult"), 0))

    def rows(parts):
        return {"X": parts[0].X, "y": parts[0].y, "sensitive_features": parts[0].s, "validation": parts[1]}

    def on_adult(units):
        return loops.network(adult[0].X.shape[1], units, 0)

    trained = loops.with_penalty(on_adult(1024), loops.tensors(*adult[0]), 0, epochs=3)
    return {
        "cpt+, 64 units, Adult": (ff.train, rows(adult) | {"method": "cpt+", "model": on_adult(64)}),
        "cpt+, 4,096 units, Adult": (ff.train, rows(adult) | {"method": "cpt+", "model": on_adult(4096)}),
        "cpt, the paper's head": (ff.train, rows(vectors) | {"method": "cpt", "model": loops.network(384, 384, 0)}),
        "the path, 1,024 units, Adult": (ff.repair, rows(adult) | {"model": trained}),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = {}
    for name, (call, options) in jobs(datasets.parser(__doc__).parse_args().data).items():
        table[name] = {}
        for device in ("cuda", "cpu", "cuda"):  # the first run loads the GPU's kernels
            with stopwatch() as watch:
                front = call(**options, device=device)
            table[name] |= {f"{device} seconds": watch.seconds, f"{device} hypervolume": front.hypervolume(CORNER)}
    show(f"{torch.cuda.get_device_name()}, and {torch.get_num_threads()} threads", pd.DataFrame(table).T, 4)
