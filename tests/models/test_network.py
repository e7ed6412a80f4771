import copy

import numpy as np
import pytest
import torch
from torch import nn

import fairfront as ff
from tests.support import PARITY, Custom, fitted, gap, mlp, original, three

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
        (mlp(outputs=3), {}, "Only binary"),
        (mlp(inputs=4), {}, "cannot read features"),
        (model, {"parameters": ["2.wieght"]}, "Did you mean '2.weight'"),
        (model, {"loss": "hinge"}, "Unknown loss"),
        (model, {"device": "cuda:99"}, "device"),
    ]:
        with pytest.raises(ff.InputError, match=cause):
            repair(module, **options)
