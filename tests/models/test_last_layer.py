"""Repairs of a network's last layer, and what a deeper repair keeps of them."""

import numpy as np
import pytest

import fairfront as ff
from fairfront.methods.path import search
from fairfront.models.torch import network
from tests.optional import nn, torch
from tests.support import PARITY, fitted, gap, mlp, original, same_decisions, three

TRAINING, VALIDATION, TEST = three(rows=3000, groups=3)
INPUTS = torch.tensor(TEST.X, dtype=torch.float32)


def repair(model, **options):
    return ff.repair(model, **TRAINING.fit, validation=VALIDATION, constraints=PARITY, points=8, **options)


@pytest.mark.parametrize("method", ["path", "fair-ij"])
def test_a_large_networks_body_runs_once_for_each_row(method, monkeypatch):
    model, seen = fitted(mlp(), TRAINING), []
    model[1].register_forward_hook(lambda _, inputs, output: seen.append(len(output)))
    monkeypatch.setattr(network, "LARGE_MODEL", 50)
    training, validation = (torch.utils.data.TensorDataset(*map(torch.tensor, part)) for part in (TRAINING, VALIDATION))
    front = ff.repair(model, training, validation=(validation, None, None), constraints=PARITY, method=method)
    assert 6000 <= sum(seen) < 1.15 * 6000
    assert front[-1].model[0].weight.equal(model[0].weight)
    assert gap((front[-1].model(INPUTS)[:, 0] > 0).numpy(), TEST) < gap(original(front).predict(TEST.X), TEST) / 3


@pytest.mark.parametrize(
    ("ending", "output"),
    [(nn.Softmax(dim=1), "probabilities"), (nn.LogSoftmax(dim=1), "logits"), (nn.Hardtanh(-1.5, 9), "logits")],
    ids=["softmax", "log-softmax", "clamp"],
)
def test_the_figures_are_the_whole_networks_whatever_follows_the_last_layer(ending, output):
    model = nn.Sequential(*fitted(mlp(outputs=2), TRAINING), ending)
    for point in repair(model, parameters="last", output=output, holdout=TEST):
        decisions = point.model(INPUTS).argmax(dim=1).numpy()
        assert point.audit.accuracy == pytest.approx(np.mean(decisions == TEST.y))
        assert point.audit.gap().value == pytest.approx(gap(decisions, TEST))


def test_a_deep_repair_of_a_large_network_holds_the_last_layers_points(monkeypatch, tmp_path):
    monkeypatch.setattr(search, "LARGE_MODEL", 50)
    model = fitted(mlp(), TRAINING)
    deep, last = repair(model, parameters="all"), repair(model, parameters="last")
    assert same_decisions([p for p in deep if p.label], [p for p in last if not p.original], TEST.X)
    deep.save(tmp_path)
    assert len(deep) > len(last) and same_decisions(deep, ff.load(tmp_path), TEST.X)


def test_a_deep_repair_closes_the_gap_where_deep_directions_alone_stall():
    torch.manual_seed(6)
    first, second = nn.Linear(5, 5), nn.Linear(5, 5)
    second.weight = first.weight
    training, validation, test = three(rows=2000)
    model = fitted(nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), nn.Linear(5, 1)), training)
    front = ff.repair(model, **training.fit, validation=validation, holdout=test, constraints=PARITY, points=6)
    assert front[-1].validation_gap < 0.03


@pytest.mark.parametrize("method", ["path", "fair-ij"])
@pytest.mark.parametrize("parameters", ["last", "all"])
def test_a_network_that_knows_its_rows_by_heart_is_repaired(method, parameters):
    training = type(TRAINING)(*(column[:300] for column in TRAINING))
    model = fitted(nn.Sequential(nn.Linear(5, 32), nn.ReLU(), mlp(32, 32)), training, steps=300)
    assert np.mean((model(torch.tensor(training.X).float())[:, 0] > 0).numpy() == training.y) > 0.98
    options = {"constraints": PARITY, "method": method, "parameters": parameters, "points": 6}
    front = ff.repair(model, **training.fit, validation=VALIDATION, **options)
    before, found = original(front).predict(TEST.X), [point.predict(TEST.X) for point in front]
    halved = [np.mean(after == TEST.y) for after in found if gap(after, TEST) < gap(before, TEST) / 2]
    assert max(halved) > np.mean(before == TEST.y) - 0.08
