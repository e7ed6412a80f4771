import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fairfront as ff
from fairfront.core.target import Binary
from fairfront.models.torch.network import Network
from tests.optional import nn, torch
from tests.support import PARITY, Custom, fitted, gap, mlp, original, same_decisions, three

TRAINING, VALIDATION, TEST = three(rows=2000)
INPUTS = torch.tensor(TEST.X, dtype=torch.float32)


def repair(model, **options):
    return ff.repair(model, **TRAINING.fit, validation=VALIDATION, constraints=PARITY, points=6, **options)


@pytest.mark.parametrize("method", ["path", "fair-ij"])
def test_a_module_in_training_mode_is_scored_in_evaluation_mode_and_left_alone(method):
    torch.manual_seed(0)
    model = fitted(Custom(), TRAINING)
    state = copy.deepcopy(model.state_dict())
    front = repair(model, method=method)
    assert model.training and all(value.equal(state[name]) for name, value in model.state_dict().items())
    np.testing.assert_allclose(original(front).decision_function(TEST.X), model.eval()(INPUTS).detach(), atol=1e-6)
    assert type(front[-1].model) is Custom
    assert np.array_equal(front[-1].model(INPUTS) > 0, front[-1].predict(TEST.X))
    assert gap(front[-1].predict(TEST.X), TEST) < 0.12


@pytest.mark.parametrize(
    ("parameters", "moved"),
    [("last", {"2.weight", "2.bias"}), (["0"], {"0.weight", "0.bias"}), (["2.weight"], {"2.weight"})],
)
def test_only_the_named_parameters_move(parameters, moved):
    model = fitted(mlp(outputs=2), TRAINING)
    repaired = repair(model, parameters=parameters)[-1].model
    assert {name for name, value in repaired.named_parameters() if not value.equal(model.get_parameter(name))} == moved


class TwoHeads(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.other = body, nn.Linear(5, 3)

    def forward(self, x):
        return self.other(x), self.body(x)


def test_an_untrained_module_is_refused_only_if_it_really_returns_probabilities():
    timid = mlp()
    timid[2].weight.data.mul_(0.01), timid[2].bias.data.fill_(0.5)
    assert ff.train(**TRAINING.fit, model=timid)[0].audit.overall.accuracy > 0.7
    with pytest.raises(ff.InputError, match="look like probabilities"):
        ff.train(**TRAINING.fit, model=nn.Sequential(timid, nn.Sigmoid(), nn.Flatten()))


def test_outputs_are_read_as_the_user_says():
    model = fitted(mlp(), TRAINING)
    expected, squashed = repair(model)[-1].predict(TEST.X), nn.Sequential(model, nn.Sigmoid())
    for front in (repair(squashed, output="probabilities"), repair(TwoHeads(model), output_index=1)):
        assert np.mean(front[-1].predict(TEST.X) == expected) > 0.97
    for module, options, cause in [
        (squashed, {}, "look like probabilities"),
        (model, {"output": "probabilities"}, "look like logits"),
        (TwoHeads(model), {}, "output_index"),
        (mlp(outputs=3), {}, "one logit or two"),
        (mlp(inputs=4), {}, "cannot read features"),
        (model, {"parameters": ["2.wieght"]}, "Did you mean '2.weight'"),
        (model, {"loss": "hinge"}, "Unknown loss"),
        (model, {"device": "cuda:99"}, "device"),
    ]:
        with pytest.raises(ff.InputError, match=cause):
            repair(module, **options)


class Binned(nn.Module):
    """Looks each feature's tenth up in a table of embeddings."""

    def __init__(self, table):
        super().__init__()
        self.table, self.head = table, nn.Linear(table.embedding_dim, 1)

    def forward(self, x):
        found = self.table((2 * x + 5).clamp(0, 9).long() * 5 + torch.arange(5, device=x.device))
        return self.head(found if found.ndim == 2 else found.sum(dim=1))


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return 2 * x

    @staticmethod
    def backward(_, gradient):
        return 2 * gradient


class DoubledOnce(Doubled):
    """Its derivative has no derivative, and says nothing of that."""

    @staticmethod
    def backward(_, gradient):
        return 2 * gradient.detach()


class OnceDifferentiable(Custom):
    def forward(self, x):
        return self.head(DoubledOnce.apply(self.body(x)))


class OwnFunction(Custom):
    def forward(self, x):
        return self.head(Doubled.apply(self.body(x)))


def tied(whole_layer):
    first = nn.Linear(5, 5)
    second = first if whole_layer else nn.Linear(5, 5)
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), nn.Linear(5, 1))


AWKWARD = {
    "embedding bag": lambda: Binned(nn.EmbeddingBag(50, 3)),
    "sparse gradients": lambda: Binned(nn.Embedding(50, 3, sparse=True)),
    "own function": OwnFunction,
    "once differentiable": OnceDifferentiable,
    "weight norm": lambda: nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(5, 5)), mlp()),
    "a layer twice": lambda: tied(True),
    "tied weights": lambda: tied(False),
    "torchscript": lambda: torch.jit.script(mlp()),
}


@pytest.mark.filterwarnings("ignore:.*jit.script")
@pytest.mark.parametrize("kind", AWKWARD)
def test_an_awkward_module_has_the_right_derivatives_and_is_trained_repaired_and_saved(kind, tmp_path):
    torch.manual_seed(0)
    with torch.no_grad():
        model = ff.train(**TRAINING.fit, model=AWKWARD[kind](), references=[(9, 1)], epochs=4)[0].model
    gradients = [torch.autograd.grad(z, list(model.parameters()), retain_graph=True) for z in model(INPUTS[:9]).ravel()]
    expected = np.array([torch.cat([part.to_dense().ravel() for part in row]).numpy() for row in gradients])
    network = Network.of(model, TEST.X, Binary([0, 1]), "logits", None, None).choose(
        list(dict(model.named_parameters())), TEST.X
    )
    jacobian, vectors = network.jacobian(TEST.X[:9]), np.random.default_rng(0).normal(size=(2, network.size))
    np.testing.assert_allclose(jacobian.vjp(np.eye(9)[..., None]), expected, atol=1e-4)
    np.testing.assert_allclose(jacobian.jvp(vectors)[..., 0], vectors @ expected.T, atol=1e-3)

    front = repair(model)
    assert gap(front[-1].predict(TEST.X), TEST) < gap(original(front).predict(TEST.X), TEST) / 2
    front.save(tmp_path)
    assert same_decisions(front, ff.load(tmp_path, AWKWARD[kind]()), TEST.X)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_trained_in_float32_and_repaired_as_it_is(dtype):
    model = ff.train(**TRAINING.fit, model=mlp().to(dtype), references=[(9, 1)], epochs=4)[0].model
    assert model[0].weight.dtype == torch.float32
    point = repair(model.to(dtype))[-1]
    assert point.model[0].weight.dtype == dtype and gap(point.predict(TEST.X), TEST) < 0.12


def test_threads_may_share_a_front():
    front = repair(fitted(Custom(), TRAINING))
    expected = [point.decision_function(TEST.X) for point in front]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda point: point.decision_function(TEST.X), [*front] * 30))
    np.testing.assert_allclose(found, expected * 30, atol=1e-5)
