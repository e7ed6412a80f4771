"""`Steering` in a plain loop: where it ends on new rows, and against a sweep of fairret's penalty."""

import argparse
import warnings

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

import fairfront as ff
from benchmarks import datasets
from benchmarks.measures import envelope, show, stopwatch
from fairfront.data.text import DEFAULT_ENCODER, Embedder

PARITY, ODDS = "demographic_parity", "equalized_odds"
CASES = [("adult", PARITY, 0.05), ("adult", ODDS, 0.04), ("income-race", PARITY, 0.1), ("income-race", ODDS, 0.1)]
STRENGTHS = np.geomspace(0.003, 1.5, 10)
EPOCHS, BATCH = 6, 128


def gap(decisions, part, criterion):
    strata = [part.y >= 0] if criterion == PARITY else [part.y == 0, part.y == 1]
    return max(np.ptp([decisions[rows & (part.s == own)].mean() for own in np.unique(part.s)]) for rows in strata)


def trained(train, loss, seed, after_epoch=None, epochs=EPOCHS, batch=BATCH):
    """An ordinary loop: one hidden layer, Adam, and a rate that falls to zero."""
    torch.manual_seed(seed)
    X = torch.as_tensor(train.X, dtype=torch.float32)
    model = torch.nn.Sequential(torch.nn.Linear(X.shape[1], 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * -(-len(X) // batch))

    def logits(part):
        return model(torch.as_tensor(part.X, dtype=torch.float32)).detach().numpy()[:, 0]

    for _ in range(epochs):
        for rows in torch.randperm(len(X)).split(batch):
            optimizer.zero_grad()
            loss(model(X[rows]), rows).backward()
            optimizer.step()
            schedule.step()
        if after_epoch:
            after_epoch(logits)
    return logits


def steered(train, validation, criterion, tolerance, seed, **schedule):
    constraint = ff.Constraint(criterion, max_gap=tolerance)
    steering = ff.Steering(train.y, sensitive_features=train.s, constraints=constraint, validation=validation[1:])
    return trained(train, steering, seed, lambda logits: steering.validate(logits(validation)), **schedule)


def with_fairret(train, criterion, strength, seed):
    from fairret import loss, statistic

    y = torch.as_tensor(train.y, dtype=torch.float32)[:, None]
    groups = torch.as_tensor(pd.get_dummies(train.s).to_numpy(), dtype=torch.float32)
    rates = (
        [statistic.PositiveRate()]
        if criterion == PARITY
        else [statistic.TruePositiveRate(), statistic.FalsePositiveRate()]
    )
    penalties = [loss.NormLoss(rate) for rate in rates]

    def total(logits, rows):
        labels = [] if criterion == PARITY else [y[rows]]
        unfairness = sum(penalty(logits, groups[rows], *labels) for penalty in penalties)
        return binary_cross_entropy_with_logits(logits, y[rows]) + strength * unfairness

    return trained(train, total, seed)


def against_fairret(parts, criterion, tolerance, seed, with_peer):
    train, validation, test = parts
    with stopwatch() as ours:
        decided = steered(train, validation, criterion, tolerance, seed)(test) > 0
    result = {"gap": gap(decided, test, criterion), "accuracy": np.mean(decided == test.y), "seconds": ours.seconds}
    if with_peer:
        with stopwatch() as theirs:
            sweep = [with_fairret(train, criterion, strength, seed)(test) > 0 for strength in STRENGTHS]
        gaps, errors = envelope([(gap(own, test, criterion), np.mean(own != test.y)) for own in sweep]).T
        result |= {
            "fairret's accuracy": 1 - np.interp(result["gap"], gaps, errors, left=np.nan),
            "its seconds": theirs.seconds,
        }
    return result


def embedded_posts(folder):
    posts = datasets.load(folder, "hatexplain")
    return posts._replace(X=np.asarray(Embedder(DEFAULT_ENCODER)(pd.Series(posts.X))))


def ray_misses(posts, seed, develop):
    """Of `cpt+`: the mean distance of the ratio of the losses from each ray's, on test rows."""
    train, validation, test = datasets.split(posts, seed, develop)
    front = ff.train(train.X, train.y, sensitive_features=train.s, validation=validation, holdout=test, method="cpt+")
    shuffled = np.random.default_rng(seed).permutation(test.s)
    figures = []
    for point in front:
        on_test, on_validation = (point.predict_proba(part.X)[:, 1] for part in (test, validation))
        figures.append(
            {
                "miss": abs(share_of_ray(point, on_test, test.y, test.s) - 1),
                "miss on validation rows": abs(share_of_ray(point, on_validation, validation.y, validation.s) - 1),
                "share that chance fills": share_of_ray(point, on_test, test.y, shuffled),
            }
        )
    return pd.DataFrame(figures).mean()


def share_of_ray(point, p, y, groups):
    """The ratio of the fairness loss to the accuracy loss, over the one that the point's ray asks for."""
    p = p.clip(1e-7, 1 - 1e-7)
    cells = [(y == label, groups == own) for label in (0, 1) for own in np.unique(groups)]
    fairness = sum(abs(p[rows & own].mean() - p[rows].mean()) for rows, own in cells)
    accuracy = -np.mean(np.log(np.where(y, p, 1 - p)))
    return point.ray.fairness_scale * fairness / accuracy / point.ray.wanted


def main(given: argparse.Namespace):
    if "tolerances" in given.parts:
        table = {}
        for name, criterion, tolerance in CASES:
            whole = datasets.load(given.data, name)
            splits = [datasets.encoded(datasets.split(whole, seed, given.develop)) for seed in range(given.seeds)]
            runs = pd.DataFrame(
                [
                    against_fairret(parts, criterion, tolerance, seed, not given.alone)
                    for seed, parts in enumerate(splits)
                ]
            )
            table[name, criterion, tolerance] = runs.mean().to_dict() | {
                "worst miss": (runs.gap - tolerance).abs().max()
            }
        show("Steering to a tolerance", pd.DataFrame(table).T, 4)
    if "rays" in given.parts:
        posts = embedded_posts(given.data)
        show(
            "Rays on new rows",
            pd.DataFrame([ray_misses(posts, seed, given.develop) for seed in range(given.seeds)]).mean().to_frame().T,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = datasets.parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=["tolerances", "rays"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--develop", action="store_true", help="stay outside the pool of test rows")
    parser.add_argument("--alone", action="store_true", help="without fairret")
    main(parser.parse_args())
