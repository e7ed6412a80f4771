"""`Steering` in a plain loop. Gaps are counted on new rows, from their definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairfront as ff
from tests.optional import nn, torch
from tests.support import ODDS, PARITY, Part, gap, mlp, numbers

TRAINING, NEW = numbers(8000, 1), numbers(40_000, 2)


def steering_to(tolerance, criterion=PARITY, part=TRAINING, **options):
    constraint = ff.Constraint(criterion, max_gap=tolerance)
    return ff.Steering(part.y, sensitive_features=part.s, constraints=constraint, **options)


def logits(model, part):
    return model(torch.tensor(part.X, dtype=torch.float32)).detach().numpy()


def run(steering, model=None, part=TRAINING, epochs=6, batch=64, accumulated=1, after_epoch=None, half=False):
    model, X = mlp() if model is None else model, torch.tensor(part.X, dtype=torch.float32)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * len(X) // batch)
    for epoch in range(epochs):
        for step in torch.as_tensor(np.random.default_rng(epoch).permutation(len(X))).split(batch):
            optimizer.zero_grad()
            for rows in step.chunk(accumulated):
                with torch.autocast("cpu", torch.bfloat16, enabled=half):
                    loss = steering(model(X[rows]), rows)
                (loss / accumulated).backward()
            optimizer.step()
            schedule.step()
        if after_epoch:
            steering = after_epoch(model, steering) or steering
    return model


def best_accuracy(parity_gap):
    """Of any rule that does not read the group, from the true chances of the label and of the group."""
    label, group = (2 * expit(NEW.X @ weights) - 1 for weights in ([1.5, 0.3, 1, -0.7, 0], [1, 2, 0, 0, 0]))
    rules = (label > price * group for price in np.linspace(0, 1, 400))
    return next(np.mean(rule == NEW.y) for rule in rules if gap(rule, NEW) <= parity_gap)


@pytest.mark.parametrize(
    "criterion, tolerance, loop",
    [(PARITY, 0.1, {}), (ODDS, 0.08, {}), (PARITY, 0.2, {"accumulated": 4}), (PARITY, 0.05, {"half": True})],
)
def test_the_gap_on_new_rows_ends_at_the_tolerance(criterion, tolerance, loop):
    decided = logits(run(steering_to(tolerance, criterion), **loop), NEW)[:, 0] > 0
    assert gap(decided, NEW, criterion) == pytest.approx(tolerance, abs=0.03)
    if criterion == PARITY:
        assert np.mean(decided == NEW.y) > best_accuracy(gap(decided, NEW)) - 0.01


def test_a_tolerance_that_does_not_bind_leaves_the_cross_entropy():
    def plain(scores, rows):
        return nn.functional.binary_cross_entropy_with_logits(scores[:, 0], torch.tensor(TRAINING.y[rows]).float())

    steered, unsteered = (logits(run(loss, epochs=1), NEW) for loss in (steering_to(0.9), plain))
    np.testing.assert_allclose(steered, unsteered, atol=1e-3)


def test_rows_with_no_group_count_for_accuracy_alone():
    is_known = np.arange(len(TRAINING.y)) % 3 == 0
    partly = TRAINING._replace(s=pd.Series(TRAINING.s).where(is_known))
    decided = logits(run(steering_to(0.1, part=partly), mlp(outputs=2)), NEW).argmax(axis=1)
    assert gap(decided, NEW) == pytest.approx(0.1, abs=0.04)


def test_a_floor_on_recall_is_reached():
    floor = ff.Constraint("true_positive_rate", at_least=0.9)
    model = run(ff.Steering(TRAINING.y, sensitive_features=TRAINING.s, constraints=floor))
    decided = logits(model, NEW)[:, 0] > 0
    assert min(decided[(NEW.y == 1) & (NEW.s == own)].mean() for own in (0, 1)) == pytest.approx(0.9, abs=0.02)


def test_validation_rows_correct_a_model_that_memorises():
    def noisy(rows, seed):
        X, y, s = numbers(rows, seed)
        return Part(np.column_stack([X, np.random.default_rng(seed + 9).normal(size=(rows, 100))]), y, s)

    training, validation, new = noisy(1500, 1), noisy(4000, 2), noisy(20_000, 3)

    def gap_after(after_epoch):
        steering = steering_to(0.1, ODDS, training, validation=validation[1:])
        model = run(steering, mlp(105, 32), training, epochs=30, after_epoch=after_epoch)
        return gap(logits(model, new)[:, 0] > 0, new, ODDS)

    corrected = gap_after(lambda model, steering: steering.validate(logits(model, validation)))
    assert abs(corrected - 0.1) < 0.6 * abs(gap_after(None) - 0.1)


@pytest.mark.parametrize("ray", [(1, 4), (1, 10)])
def test_a_ray_is_reached(ray):
    steering = ff.Steering(TRAINING.y, sensitive_features=TRAINING.s, constraints=PARITY, reference=ray)
    p = expit(logits(run(steering), TRAINING)[:, 0])
    fairness = sum(abs(p[TRAINING.s == own].mean() - p.mean()) for own in (0, 1))
    accuracy = -np.mean(np.log(np.where(TRAINING.y, p, 1 - p)))
    assert fairness / accuracy == pytest.approx(ray[0] / ray[1], rel=0.15)


def aims(model):
    rows = {"y": TRAINING.y, "sensitive_features": TRAINING.s, "constraints": PARITY}
    return {
        "tolerance": lambda: steering_to(0.1),
        "cpt+": lambda: ff.Steering(**rows, reference=(1, 3)),
        "cpt": lambda: ff.Steering(**rows, reference=(1, 3), method="cpt", parameters=model.parameters()),
    }


def test_published_cpt_is_fairer_on_a_fairer_ray():
    def gap_on(ray):
        model = mlp()
        options = {"constraints": PARITY, "reference": ray, "method": "cpt", "parameters": model.parameters()}
        run(ff.Steering(TRAINING.y, sensitive_features=TRAINING.s, **options), model, epochs=3, batch=256)
        return gap(logits(model, NEW)[:, 0] > 0, NEW)

    assert gap_on((1, 6)) < gap_on((1, 2)) - 0.05


@pytest.mark.parametrize("aim", ["tolerance", "cpt+", "cpt"])
def test_a_resumed_run_is_the_uninterrupted_one(aim, tmp_path):
    def resume(model, steering):
        torch.save(steering.state_dict(), tmp_path / "state")
        resumed = aims(model)[aim]()
        resumed.load_state_dict(torch.load(tmp_path / "state"))
        return resumed

    first, second = mlp(), mlp()
    run(aims(first)[aim](), first, epochs=3, batch=500)
    run(aims(second)[aim](), second, epochs=3, batch=500, after_epoch=resume)
    np.testing.assert_array_equal(logits(first, NEW), logits(second, NEW))
    with pytest.raises(ff.InputError, match="another aim"):
        steering_to(0.3).load_state_dict(torch.load(tmp_path / "state"))


@pytest.mark.parametrize("heads", ["first", "any"])
def test_heads_are_steered_by_name_or_together(heads):
    def with_heads(part):
        return part._replace(y=pd.DataFrame({"first": part.y, "second": part.X[:, 1] > 1.5}))

    fires = logits(run(steering_to(0.1, part=with_heads(TRAINING), heads=heads), mlp(outputs=2)), NEW) > 0
    assert gap(fires.any(axis=1) if heads == "any" else fires[:, 0], NEW) == pytest.approx(0.1, abs=0.03)
    if heads == "first":
        assert np.mean(fires[:, 1] == with_heads(NEW).y.second) > 0.95


def test_a_model_that_has_seen_no_row_twice_is_not_taken_to_memorise():
    steering = steering_to(0.1, validation=NEW[1:])
    steering(torch.zeros(100, requires_grad=True), np.arange(100))
    before = steering.figures()
    steering.validate(NEW.s - 0.5)
    assert steering.figures() == before


def test_a_validation_row_that_lacks_one_label_lacks_that_of_any_head():
    labels = pd.DataFrame({"first": TRAINING.y, "second": TRAINING.X[:, 1] > 1.5}).astype(float)
    validation = (labels.assign(second=labels.second.mask(labels["first"] == 1)), TRAINING.s)
    with pytest.raises(ff.InputError, match="a label for every row"):
        steering_to(0.1, part=TRAINING._replace(y=labels), heads="any", validation=validation)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ff.Steering(TRAINING.y, sensitive_features=TRAINING.s, constraints=PARITY), "a tolerance"),
        (lambda: steering_to(0.1)(torch.zeros(2, 3, requires_grad=True), [0, 1]), "1 or 2 logits"),
        (lambda: steering_to(0.1)(torch.zeros(2, requires_grad=True), [0, 8000]), "from 0 to 7999"),
        (lambda: steering_to(0.1)(torch.zeros(2), [0, 1]), "no gradient"),
        (lambda: steering_to(0.1).validate(np.zeros(5)), "validation="),
        (lambda: steering_to(0.1, validation=NEW[1:]).validate(np.zeros(5)), "all 40,000"),
        (lambda: steering_to(0.1, part=TRAINING._replace(y=np.where(TRAINING.y, "hate", "ok"))), "which logit"),
        (lambda: steering_to(0.1, heads="any"), "a table"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ff.InputError, match=message):
        call()


def landed(steering, model, validation):
    X = torch.tensor(TRAINING.X, dtype=torch.float32)
    return steering.land(model.parameters(), lambda rows: model(X[rows]), lambda: logits(model, validation))


@pytest.mark.parametrize("criterion", [PARITY, ODDS])
@pytest.mark.parametrize("trained_to", [0.03, 0.17])
def test_a_landing_puts_the_gap_at_the_tolerance_from_either_side(criterion, trained_to):
    validation = numbers(20_000, 3)
    steering = steering_to(0.1, criterion, validation=validation[1:3])
    run(steering, epochs=2)
    model = run(steering_to(trained_to, criterion))
    assert abs(gap(logits(model, NEW)[:, 0] > 0, NEW, criterion) - 0.1) > 0.04

    excess = landed(steering, model, validation)
    assert gap(logits(model, validation)[:, 0] > 0, validation, criterion) == pytest.approx(0.1 + excess)
    decided = logits(model, NEW)[:, 0] > 0
    assert gap(decided, NEW, criterion) == pytest.approx(0.1, abs=0.02)
    if criterion == PARITY:
        assert np.mean(decided == NEW.y) > best_accuracy(gap(decided, NEW)) - 0.015


def test_a_landing_leaves_a_model_whose_tolerance_does_not_bind():
    steering = steering_to(0.9, validation=NEW[1:3])
    model = run(steering, epochs=1)
    before = logits(model, NEW)
    assert landed(steering, model, NEW) < 0
    np.testing.assert_array_equal(logits(model, NEW), before)


def test_a_landing_does_not_ruin_a_model_that_is_far_from_its_tolerance():
    steering = steering_to(0.0, validation=NEW[1:3])
    model = run(steering_to(0.9), epochs=2)
    before = np.mean((logits(model, NEW)[:, 0] > 0) == NEW.y)
    with pytest.warns(UserWarning, match="still .* past its tolerance"):
        landed(steering, model, NEW)
    assert np.mean((logits(model, NEW)[:, 0] > 0) == NEW.y) > before - 0.1 * (before - 0.5)
