import copy

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import fairfront as ff
from fairfront.core.target import Binary
from fairfront.data.demo import load_adult
from fairfront.methods.steered.rules.min_norm import min_norm
from tests.optional import nn, torch, with_torch
from tests.support import ODDS, PARITY, Custom, gap, mlp, numbers, table, three

plain_loops = with_torch("benchmarks.plain_loops")
checkpoint, fused = (with_torch(f"fairfront.methods.steered.{name}") for name in ("checkpoint", "fused"))
TRAINING, VALIDATION, TEST = three(rows=1536, groups=3)


def train(**options):
    return ff.train(**TRAINING.fit, validation=VALIDATION, **options)


def by_reference(front):
    return sorted(front, key=lambda point: -point.ray.wanted)


def whole_losses(point, part):
    p = point.predict_proba(part.X)[:, 1]
    fairness = sum(
        abs(p[(part.y == y) & (part.s == g)].mean() - p[part.y == y].mean()) for y in (0, 1) for g in set(part.s)
    )
    return fairness, log_loss(part.y, p)


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Tanh()], ids=["fused", "autograd"])
def test_cpt_is_algorithm_2(activation):
    model = mlp().double()
    model[1] = activation
    front = train(method="cpt", model=model, fairness_scale=1.5, epochs=5)
    assert sum((point.history.stage == "moo").sum() for point in front) > 10
    data = [column.double() for column in plain_loops.tensors(*TRAINING)]
    data[0] = torch.tensor(TRAINING.X)
    for point in front:
        expected = plain_loops.algorithm_2(copy.deepcopy(model), data, point.reference, min_norm, epochs=5, scale=1.5)
        for ours, theirs in zip(point.model.parameters(), expected.parameters()):
            torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("precision", "density", "tolerance"),
    [("float32", 1, 1e-5), ("auto", 1, 0.08), ("auto", 0.01, 1e-5), ("auto", 0, 1e-5)],
)
def test_fused_gradients_of_wide_deep_stacks_are_autograds(precision, density, tolerance):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    X, slopes = random.normal(size=(40, 300)), random.normal(size=(3, 2, 40, 1))
    X = X if density == 1 else sparse.csr_matrix(X * (random.random(X.shape) < density))
    module = nn.Sequential(nn.Linear(300, 200), nn.ReLU(), nn.Linear(200, 7), nn.ReLU(), nn.Linear(7, 1), nn.Flatten(0))
    network = (
        with_torch("fairfront.models.torch.network")
        .Network.of(module, X, Binary([0, 1]), output="logits", output_index=None, device="cpu")
        .choose(["0", "2", "4"], X)
    )
    fast, plain = fused.replicas_for(network, X, 3, precision), fused.AutogradReplicas(network, X, 3)
    assert type(fast) is (fused.FusedReplicas if density == 1 else fused.SparseReplicas)
    plain.theta.copy_(fast.theta.add_(0.01 * torch.randn_like(fast.theta)))
    np.testing.assert_allclose(fast.forward(np.arange(40)), plain.forward(np.arange(40)), atol=tolerance)
    ours, theirs = fast.backward(slopes), plain.backward(slopes)
    assert (ours - theirs).norm() < tolerance * theirs.norm()


def test_a_network_learns_from_wide_sparse_rows():
    def one_hot(part):
        places = np.digitize(part.X, np.linspace(-2, 2, 9)) * 5 + np.arange(5)
        entries = np.full(places.size, 0.2), places.ravel(), np.arange(len(places) + 1) * 5
        return part._replace(X=sparse.csr_matrix(entries, (len(places), 15_000)))

    test, front = one_hot(TEST), ff.train(**one_hot(TRAINING).fit, references=[(2, 1)])
    assert np.mean(front[0].predict(test.X) == test.y) > 0.72


@pytest.mark.slow
def test_cpt_on_adult_gives_six_models_in_the_references_order():
    adult = load_adult()
    front = by_reference(
        ff.train(adult.drop(columns="income"), adult.income, sensitive_features=adult.sex, method="cpt")
    )
    assert [point.reference for point in front] == [(2, 1), (3, 2), (1, 1), (2, 3), (1, 2), (1, 3)]
    assert (np.diff([point.ray.fairness_loss for point in front]) < 0).all()
    assert list(front[0].history.columns) == ["epoch", "fairness_loss", "accuracy_loss", "kl", "stage"]


@pytest.mark.parametrize(
    "make", [lambda: None, Custom, lambda: mlp(outputs=2)], ids=["default", "own class", "two logits"]
)
def test_cpt_plus_lands_on_its_rays_and_says_which_are_out_of_reach(make):
    torch.manual_seed(0)
    beyond, *reachable = by_reference(
        train(references=[(9, 1), (1, 2), (1, 4), (1, 8)], fairness_scale=1, model=make())
    )
    for point in reachable:
        fairness, accuracy = whole_losses(point, TRAINING)
        assert point.method == "cpt+" and point.ray.reachable
        assert fairness / accuracy == pytest.approx(point.ray.wanted, rel=0.05)
        assert fairness / accuracy == pytest.approx(point.ray.reached, rel=1e-3)
    assert not beyond.ray.reachable and beyond.ray.accuracy_loss < reachable[0].ray.accuracy_loss


@pytest.mark.parametrize("method", ["linear", "mgda", "pmtl", "epo"])
def test_each_baseline_follows_the_ray_convention(method):
    accurate, fair = by_reference(
        train(method=method, references=[(8, 1), (1, 3)], fairness_scale=1, learning_rate=0.03, epochs=10)
    )
    assert accurate.ray.accuracy_loss < fair.ray.accuracy_loss and accurate.ray.fairness_loss > fair.ray.fairness_loss


def test_each_ablation_changes_the_training():
    options = [{}, {"pruning": False}, {"averaging": False}]
    fronts = [train(method="cpt", references=[(1, 1)], fairness_scale=1, epochs=8, **option) for option in options]
    assert len({front[0].ray.fairness_loss for front in fronts}) == 3


def test_a_group_that_a_batch_lacks_adds_no_term():
    model = mlp()
    nn.init.zeros_(model[2].weight)
    history = train(
        method="linear", model=model, references=[(1, 1)], batch_size=2, epochs=1, learning_rate=1e-12, fairness_scale=1
    )[0].history
    assert history.fairness_loss.max() < 1e-6


def test_the_callers_module_and_random_state_are_untouched():
    model = Custom()
    model.body[0].requires_grad_(False)
    weights, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    point = train(model=model, references=[(1, 1)], epochs=1)[0]
    assert torch.get_rng_state().equal(state) and all(v.equal(weights[k]) for k, v in model.state_dict().items())
    assert point.model.body[0].weight.equal(model.body[0].weight) and not point.model.head.weight.equal(
        model.head.weight
    )


def test_rare_labels_do_not_collapse_a_network():
    front = ff.train(**numbers(8000, offset=-8.5).fit, method="cpt+", constraints=PARITY)
    assert front.table.balanced_accuracy.max() > 0.75


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        XGBClassifier(n_estimators=15, max_depth=3, enable_categorical=True),
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["job"]), remainder=SimpleImputer()), LogisticRegression()
        ),
        lambda width: mlp(width),
    ],
    ids=["linear", "xgboost", "pipeline", "network"],
)
def test_the_users_own_model_is_fitted_and_repaired(model):
    training, _, test = three(table)
    point = ff.train(
        training.X.assign(sex=training.s), training.y, sensitive_features=training.s, model=model, constraints=ODDS
    )[-1]
    assert gap(point.predict(test.X), test, ODDS) < 0.1 and np.mean(point.predict(test.X) == test.y) > 0.7
    if not callable(model):
        assert type(point.model) is type(clone(model)) and not hasattr(model, "n_features_in_")
        assert np.array_equal(point.model.predict(point.encode(test.X)), point.predict(test.X))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "cpt", "learning_rate": 1e9}, "diverged"),
        ({"method": "ctp"}, "Did you mean"),
        ({"references": [(1, 0)]}, "references"),
        ({"references": (1, 2)}, "pairs"),
        ({"references": [(1, 1)], "method": "repair"}, "cpt\\+"),
        ({"method": "cpt", "epochs": 0}, "epochs"),
        ({"method": "cpt", "fairness_scale": -1}, "fairness_scale"),
        ({"method": "cpt", "model": LogisticRegression()}, "torch modules only"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ff.InputError, match=cause):
        train(**options)


@pytest.mark.parametrize("method", ["cpt", "cpt+"])
def test_a_resumed_run_gives_the_uninterrupted_result(method, tmp_path, monkeypatch):
    options = {"method": method, "model": Custom(), "references": [(1, 1), (1, 2)], "epochs": 3, "batch_size": 128}
    expected, offer, offers = train(**options), checkpoint.Checkpoint.offer, []

    def counted(self, *arguments, **keywords):
        offer(self, *arguments, **keywords)
        offers.append(1)
        if len(offers) == 55:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "offer", counted)
    monkeypatch.setattr(checkpoint, "PATIENCE", 0)
    with pytest.raises(KeyboardInterrupt):
        train(**options, checkpoint=tmp_path)
    resumed = train(**options, checkpoint=tmp_path)
    assert len(offers) == 72
    for ours, theirs in zip(resumed, expected):
        assert np.array_equal(ours.predict_proba(TEST.X), theirs.predict_proba(TEST.X)) and ours.history.equals(
            theirs.history
        )
    with pytest.raises(ff.InputError, match="other rows, settings"):
        train(**options, checkpoint=tmp_path, learning_rate=0.5)
