"""A GPU against the processor. Where there is a GPU, every other test of a network runs on it too."""

import warnings

import numpy as np
import pytest
from torch.utils.data import TensorDataset

import fairfront as ff
from tests.optional import nn, torch
from tests.support import PARITY, Recurrent, fitted, mlp, three

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TRAINING, VALIDATION, TEST = three(rows=1000)
ROWS = TRAINING.fit | {"validation": VALIDATION, "constraints": PARITY}
MODULES = {
    "dense": mlp,
    "normed": lambda: nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 2)),
    "convolution": lambda: nn.Sequential(nn.Unflatten(1, (1, 5)), nn.Conv1d(1, 2, 2), nn.Flatten(), mlp(8)),
    "recurrent": Recurrent,
}


@pytest.fixture(params=MODULES)
def module(request):
    torch.manual_seed(0)
    return MODULES[request.param]().double()


def scores(front):
    return [point.predict_proba(TEST.X) for point in front]


@pytest.mark.parametrize("method", ["cpt", "cpt+", "epo"])
def test_training_gives_the_processors_front(module, method):
    options = {"model": module, "method": method, "references": [(1, 1), (1, 2)], "epochs": 2, "batch_size": 100}
    cpu, gpu = (ff.train(**ROWS, **options, device=name) for name in ("cpu", "cuda"))
    assert next(gpu[0].predictor.model.module.parameters()).is_cuda
    np.testing.assert_allclose(scores(gpu), scores(cpu), atol=1e-5)


def test_influence_and_repair_give_the_processors_results(module):
    options = ROWS | {"model": fitted(module, TRAINING), "solver": "exact"}
    cpu, gpu = (ff.influence(**options, device=name) for name in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu, cpu, atol=1e-8)
    for method in ("fair-ij", "path"):
        cpu, gpu = (ff.repair(**options, method=method, points=4, device=name) for name in ("cpu", "cuda"))
        np.testing.assert_allclose(scores(gpu), scores(cpu), atol=0.01)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_classes_and_numbers_give_the_processors_results(task):
    def labelled(part):
        return part._replace(y=part.y + (part.X[:, 2] > 0 if task == "multiclass" else part.X[:, 2]))

    rows = labelled(TRAINING).fit | {"validation": labelled(VALIDATION), "task": task}
    model = mlp(outputs=3 if task == "multiclass" else 1).double()
    cpu, gpu = (
        ff.train(**rows, model=model, references=[(4, 1)], epochs=3, device=name)[0] for name in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu.decision_function(TEST.X), cpu.decision_function(TEST.X), atol=1e-4)
    options = rows | {"model": cpu.model, "parameters": "last", "points": 4}
    cpu, gpu = (ff.repair(**options, device=name)[-1] for name in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.decision_function(TEST.X), cpu.decision_function(TEST.X), atol=0.02)


@pytest.mark.parametrize("home", ["cpu", "cuda"])
@pytest.mark.parametrize("device", ["cpu", None])
def test_a_module_comes_back_on_its_own_device(home, device):
    model = fitted(mlp().to(home), TRAINING)
    training, validation = (TensorDataset(*(torch.tensor(c).to(home) for c in part)) for part in (TRAINING, VALIDATION))
    point = ff.repair(model, training, validation=(validation, None, None), points=3, device=device)[-1]
    assert next(point.predictor.model.base.module.parameters()).is_cuda == (device is None)
    decisions = point.model(torch.tensor(TEST.X).float().to(home))[:, 0].cpu() > 0
    assert np.array_equal(decisions, point.predict(TEST.X))


def waits(call):
    """How often the host waits for the GPU."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(("method", "most"), [("linear", 1), ("cpt", 2), ("epo", 2)])
def test_a_step_waits_only_for_what_the_rule_reads(module, method, most):
    options = {"model": module, "method": method, "epochs": 1}
    few, many = (waits(lambda size=size: ff.train(**ROWS, **options, batch_size=size)) for size in (100, 20))
    # 40 more steps, of the plain run that sets the scale and then of the six references
    assert 40 <= many - few <= 40 + 2 + 40 * most
