"""Linear models and networks, for several classes and for numbers."""

import numpy as np
import onnxruntime
import pytest
import skops.io
from sklearn import linear_model as linear
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier, MLPRegressor

import fairfront as ff
from tests.optional import nn, torch
from tests.support import PARITY, mlp, numbers, original, smooth_gap

GRADES = np.array(["a", "b", "c"])
TIGHT = {"tol": 1e-10, "max_iter": 2000}


def graded(rows, seed):
    X, *_ = part = numbers(rows, seed)
    utility = X @ [[1.2, 0, -1], [0.4, 0, -0.2], [0, 1, 0], [0.5, -0.5, 0], [0, 0, 0]]
    return part._replace(y=GRADES[(utility + np.random.default_rng(seed).gumbel(size=(rows, 3))).argmax(axis=1)])


def amounts(rows, seed):
    part = numbers(rows, seed)
    return part._replace(y=np.random.default_rng(seed).gamma(8, np.exp(part.X @ [0.3, 0.1, 0.25, -0.2, 0]) / 4))


def parts(make, rows=1500):
    return [make(rows, seed) for seed in (1, 2, 3)]


def gap(predicted, part):
    """The widest over the classes, or over the percentile cut-offs."""
    if predicted.dtype.kind == "f":
        outcomes = predicted[:, None] > np.percentile(predicted, range(1, 100))
    else:
        outcomes = predicted[:, None] == GRADES
    return np.abs(outcomes[part.s == 0].mean(axis=0) - outcomes[part.s == 1].mean(axis=0)).max()


def trained(module, part):
    classes, X = part.y.dtype.kind == "U", torch.tensor(part.X).to(module[0].weight)
    y, optimizer = np.searchsorted(GRADES, part.y) if classes else part.y, torch.optim.Adam(module.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy if classes else lambda z, y: (z[:, 0] - y).square().mean()
        loss(module(X), torch.tensor(y)).backward()
        optimizer.step()
    return module


@pytest.mark.parametrize(
    "model",
    [
        linear.LogisticRegression(C=0.1, class_weight={"a": 2}, **TIGHT),
        linear.Ridge(30),
        linear.LinearRegression(fit_intercept=False),
        linear.ElasticNet(0.1, **TIGHT),
        linear.PoissonRegressor(alpha=0.3, **TIGHT),
        linear.GammaRegressor(alpha=0.1, **TIGHT),
        linear.TweedieRegressor(power=1.5, alpha=0.1, **TIGHT),
    ],
    ids=lambda model: type(model).__name__,
)
def test_influence_matches_leave_one_out_refits(model):
    classifies = isinstance(model, linear.LogisticRegression)
    (training, validation, _), weights = parts(graded if classifies else amounts, 500), np.linspace(0.5, 2, 500)

    def refit(without):
        kept = np.arange(500) != without
        return clone(model).fit(training.X[kept], training.y[kept], weights[kept])

    def measured(fitted):
        columns = fitted.predict_proba(validation.X).T if classifies else [fitted.predict(validation.X) / spread]
        return sum(smooth_gap(column, validation._replace(y=np.zeros(500))) for column in columns)

    whole = refit(None)
    spread = 1 if classifies else whole.predict(validation.X).std()
    rows = {"validation": validation, "sample_weight": weights, "constraints": PARITY if classifies else "mean_parity"}
    scores = ff.influence(whole, **training.fit, **rows)[::12]
    falls = [measured(whole) - measured(refit(n)) for n in scores.index]
    assert np.corrcoef(scores, falls)[0, 1] > 0.99 and np.polyfit(scores, falls, 1)[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("normed", [False, True], ids=["by layers", "by autodiff"])
def test_a_modules_influence_over_classes_matches_dense_matrices(normed):
    training, validation, _ = parts(graded, 200)
    model = mlp(outputs=3).double()
    model = trained(nn.Sequential(*model[:2], nn.LayerNorm(8), model[2]).double() if normed else model, training)
    names, values = zip(*model.named_parameters())
    theta, y = nn.utils.parameters_to_vector(values).detach(), np.searchsorted(GRADES, training.y)

    def logits(theta, X):
        split = zip(names, values, theta.split([value.numel() for value in values]))
        return torch.func.functional_call(model, {n: part.view_as(v) for n, v, part in split}, torch.tensor(X))

    def measured(theta):
        p = logits(theta, validation.X).softmax(dim=1)
        return (p[validation.s == 0].mean(dim=0) - p[validation.s == 1].mean(dim=0)).abs().sum()

    J, p = torch.func.jacrev(logits)(theta, training.X), logits(theta, training.X).softmax(dim=1)
    H = torch.einsum("nki,nkl,nlj->ij", J, torch.diag_embed(p) - p[:, None] * p[..., None], J) / 200
    solved = torch.linalg.solve(H + 0.01 * torch.eye(len(theta)), torch.func.grad(measured)(theta))
    expected = (-(J @ solved * (p - torch.eye(3)[y])).sum(dim=1) / 200).numpy()
    rows = training._replace(y=y).fit | {"validation": validation._replace(y=np.searchsorted(GRADES, validation.y))}
    for loss in (None, nn.CrossEntropyLoss()):
        scores = ff.influence(model, **rows, constraints=PARITY, solver="exact", loss=loss)
        np.testing.assert_allclose(scores, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (linear.LogisticRegression(), "path"),
        (linear.LogisticRegression(), "fair-ij"),
        (MLPClassifier((8,), learning_rate_init=0.03, max_iter=20, random_state=0), "path"),
        (linear.Ridge(), "path"),
        (linear.LinearRegression(), "fair-ij"),
        (linear.TweedieRegressor(power=1.5, alpha=0.01), "path"),
        (MLPRegressor(hidden_layer_sizes=(8,), learning_rate_init=0.03, max_iter=20, random_state=0), "fair-ij"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_an_estimator_comes_back_as_it_came_and_is_saved_and_exported(model, method, tmp_path):
    classifies = hasattr(model, "predict_proba")
    training, validation, test = parts(graded if classifies else amounts)
    before = model.fit(*training[:2]).predict(test.X)
    criterion = PARITY if classifies else "score_parity"
    front = ff.repair(model, **training.fit, validation=validation, constraints=criterion, method=method, points=6)
    point = front[-1]
    assert type(point.model) is type(model) and gap(point.predict(test.X), test) < gap(before, test) / 2
    front.save(tmp_path / "front"), point.export(tmp_path / "model.skops"), point.export(tmp_path / "model.onnx")
    exported = skops.io.load(path := tmp_path / "model.skops", trusted=skops.io.get_untrusted_types(file=path))
    onnx = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": test.X.astype(np.float32)})[0]
    same = np.testing.assert_array_equal if classifies else lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4)
    same(original(front).predict(test.X), before)
    for copy in (point.model, ff.load(tmp_path / "front")[-1].model, exported):
        same(copy.predict(test.X), point.predict(test.X))
    same(onnx.ravel(), point.predict(test.X))


@pytest.mark.parametrize(("method", "parameters"), [("path", "all"), ("path", "last"), ("fair-ij", "all")])
@pytest.mark.parametrize("make", [graded, amounts])
def test_a_module_is_repaired(make, method, parameters, tmp_path):
    training, validation, test = parts(make)
    model = trained(mlp(outputs=3 if make is graded else 1), training)
    task = {"constraints": PARITY} if make is graded else {"task": "regression"}
    front = ff.repair(
        model, **training.fit, validation=validation, **task, method=method, parameters=parameters, points=6
    )
    predicted, outputs = front[-1].predict(test.X), front[-1].model(torch.tensor(test.X).float()).detach().numpy()
    assert np.array_equal(GRADES[outputs.argmax(axis=1)] if make is graded else outputs[:, 0], predicted)
    assert gap(predicted, test) < gap(original(front).predict(test.X), test) / 2
    front.save(tmp_path)
    assert np.array_equal(ff.load(tmp_path)[-1].predict(test.X), predicted)


def test_a_module_of_log_means_is_read_by_its_loss(tmp_path):
    training, validation, test = parts(amounts)
    twin, model = linear.PoissonRegressor(alpha=0, **TIGHT).fit(*training[:2]), nn.Linear(5, 1).double()
    model.load_state_dict({"weight": torch.tensor(twin.coef_[None]), "bias": torch.tensor([twin.intercept_])})
    rows, own = training.fit | {"validation": validation}, {"task": "regression", "loss": nn.PoissonNLLLoss()}
    expected = ff.influence(twin, **rows)
    np.testing.assert_allclose(ff.influence(model, **rows, **own), expected, atol=1e-4 * expected.abs().max())
    ff.repair(model, **rows, **own, points=3).save(tmp_path)
    np.testing.assert_allclose(original(ff.load(tmp_path)).predict(test.X), twin.predict(test.X))


@pytest.mark.parametrize("method", ["cpt", "cpt+", "linear", "mgda", "pmtl", "epo"])
@pytest.mark.parametrize("make", [graded, amounts])
def test_every_steered_method_trades_accuracy_for_fairness(make, method):
    training, validation, test = parts(make, 1000)
    task = {"constraints": PARITY} if make is graded else {"task": "regression"}
    lenient = (40, 1) if method == "linear" else (4, 1)  # its weights are not a ray, and ask for far more fairness
    schedule = {} if method == "cpt+" else {"epochs": 10, "learning_rate": 0.03}
    front = ff.train(
        **training.fit, validation=validation, **task, method=method, references=[lenient, (1, 3)], **schedule
    )
    accurate, fair = sorted(front, key=lambda point: -point.ray.wanted)
    assert accurate.ray.accuracy_loss < fair.ray.accuracy_loss
    assert gap(fair.predict(test.X), test) < gap(accurate.predict(test.X), test)
    assert method != "cpt+" or abs(fair.ray.miss) < 0.05


def test_training_does_not_mind_a_numbers_unit_and_goes_on_from_a_trained_module():
    training, _, test = parts(amounts, 1000)

    def point(y, **options):
        rows = training._replace(y=y).fit
        return ff.train(**rows, task="regression", constraints="mean_parity", references=[(1, 1)], **options)[0]

    small, large = point(training.y, model=mlp().double()), point(5e4 * training.y + 1e6, model=mlp().double())
    np.testing.assert_allclose((large.predict(test.X) - 1e6) / 5e4, small.predict(test.X), atol=1e-3)
    assert np.mean((small.predict(test.X) - test.y) ** 2) < 0.7 * test.y.var()
    again = point(5e4 * training.y + 1e6, model=large.model, method="linear", learning_rate=1e-9, epochs=1)
    np.testing.assert_allclose(again.predict(test.X), large.predict(test.X), rtol=1e-5)
