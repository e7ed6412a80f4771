"""Ordinary one-model-at-a-time torch loops, written as a user would: the yardsticks for speed."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

# Table 4 of the CPT paper, as beta.
BETAS = {
    (2, 1): (0.5, 0.5),
    (3, 2): (0.8, 0.84),
    (1, 1): (0.85, 0.8),
    (2, 3): (0.88, 0.85),
    (1, 2): (0.9, 0.75),
    (1, 3): (0.9, 0.65),
}


def network(inputs, units, seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(inputs, units), nn.ReLU(), nn.Linear(units, 1))


def tensors(X, y, s):
    groups = np.asarray(s)[:, None] == np.unique(s)
    return [torch.tensor(np.asarray(values), dtype=torch.float32) for values in (X, y, groups)]


def decisions(model, X):
    with torch.no_grad():
        return (model(torch.tensor(X, dtype=torch.float32))[:, 0] > 0).numpy()


def fairness_loss(p, y, groups):
    """Eq. 3 on probabilities. A cell that the batch lacks adds no term."""
    total = 0
    for stratum in (y, 1 - y):
        cells = groups * stratum[:, None]
        sizes = cells.sum(dim=0)
        overall = p @ stratum / stratum.sum().clamp(min=1)
        total = total + ((p @ cells / sizes.clamp(min=1) - overall).abs() * (sizes > 0)).sum()
    return total


def frank_wolfe(gram, iterations=250, tolerance=1e-5):
    """The min-norm weights, as Sener and Koltun find them."""
    weights = np.full(len(gram), 1 / len(gram))
    for _ in range(iterations):
        towards = np.eye(len(gram))[np.argmin(gram @ weights)] - weights
        step = np.clip(-(weights @ gram @ towards) / max(towards @ gram @ towards, 1e-300), 0, 1)
        weights = weights + step * towards
        if step * np.abs(towards).sum() < tolerance:
            break
    return weights


def algorithm_2(model, data, reference, solve, epochs=40, scale=1.0, seed=0):
    """CPT for one reference, in place. `solve` maps a Gram matrix to min-norm weights."""
    X, y, groups = data
    parameters = list(model.parameters())
    optimizer = torch.optim.SGD(parameters, lr=0.01, momentum=0.9)
    decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
    ray, betas = torch.tensor(reference) / sum(reference), (*BETAS[reference], 0.8)
    averages = [[torch.zeros_like(p) for p in parameters] for _ in betas]

    def update(objective, loss):
        for average, gradient in zip(averages[objective], torch.autograd.grad(loss, parameters, retain_graph=True)):
            average.lerp_(gradient, 1 - betas[objective])

    for epoch in range(epochs):
        for rows in torch.tensor(np.random.default_rng([seed, epoch]).permutation(len(y))).split(128):
            logits = model(X[rows])[:, 0]
            fairness, accuracy = (
                scale * fairness_loss(logits.sigmoid(), y[rows], groups[rows]),
                cross_entropy(logits, y[rows]),
            )
            update(0, fairness)
            update(1, accuracy)
            shares = torch.stack([fairness, accuracy]) / (fairness + accuracy)
            kl = (shares * (shares / ray).log()).sum()
            if kl > 0.002:
                step = averages[0] if fairness / accuracy > ray[0] / ray[1] else averages[1]
            else:
                update(2, kl)
                masks = [p.abs() > 0.1 * p.abs().max() for p in parameters]
                pruned = torch.stack([torch.cat([(g * m).flatten() for g, m in zip(row, masks)]) for row in averages])
                weights = torch.tensor(solve((pruned @ pruned.T).double().numpy())).to(pruned)
                step = (weights @ pruned).split([p.numel() for p in parameters])
            for parameter, gradient in zip(parameters, step):
                parameter.grad = gradient.view_as(parameter).clone()
            optimizer.step()
        decay.step()
    return model


def with_penalty(model, data, strength, constraints="demographic_parity", epochs=20, seed=0):
    """Adam on cross-entropy plus fairret's norm penalty, in place."""
    X, y, groups = data
    penalty = None
    if strength:
        from fairret.loss import NormLoss
        from fairret.statistic import (
            FalsePositiveRate,
            PositiveRate,
            StackedLinearFractionalStatistic,
            TruePositiveRate,
        )

        parity = constraints == "demographic_parity"
        penalty = NormLoss(
            PositiveRate() if parity else StackedLinearFractionalStatistic(TruePositiveRate(), FalsePositiveRate())
        )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    order = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        for rows in torch.randperm(len(y), generator=order).split(256):
            logits = model(X[rows])
            loss = cross_entropy(logits[:, 0], y[rows])
            if penalty:
                loss = loss + strength * penalty(logits, groups[rows], *([] if parity else [y[rows, None]]))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return model
