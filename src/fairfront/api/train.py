"""`train`."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairfront import distributed, limits
from fairfront.api.preparation import describe_columns, rows_for
from fairfront.api.repaired_front import repaired_front
from fairfront.data.roles import Roles
from fairfront.data.rows import Rows, is_text
from fairfront.data.text import DEFAULT_ENCODER, Embedder
from fairfront.errors import InputError, check_between, check_choice, check_count, listing
from fairfront.fairness.groups import Bins, Grouping
from fairfront.front.evidence import Search, build_front
from fairfront.front.front import Front
from fairfront.front.goal import LEAST_RECALL, Goal, balanced_note
from fairfront.models.adapt import NetworkOptions, is_module
from fairfront.models.base import Predictor, Reader
from fairfront.models.estimators import is_pipeline
from fairfront.repairing.solvers import SolverOptions
from fairfront.training.losses import Objective
from fairfront.training.methods import METHODS
from fairfront.training.steering.cpt import REFERENCES
from fairfront.training.steering.rule import Pair

if TYPE_CHECKING:
    from fairfront.training.trainer import Trainer

# The methods that fit a plain model, and how each then repairs it.
REPAIRS = {"repair": "path", "fair-ij": "fair-ij"}


def train(
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    constraints: str = "equalized_odds",
    method: str = "auto",
    model: Any = None,
    references: Sequence[Sequence[float]] | None = None,
    fairness_scale: float | str = "auto",
    validation: Any = None,
    holdout: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    favorable: Any = None,
    threshold: float | None = None,
    objective: str | dict[str, float] | None = None,
    correction_features: Sequence[Any] | None = None,
    bins: Bins | None = None,
    min_group_size: int | None = None,
    small_groups: str = "merge",
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    decay: float | None = None,
    optimizer: str | None = None,
    averaging: bool | None = None,
    pruning: float | bool | None = None,
    precision: str = "auto",
    encoder: str | os.PathLike[str] = DEFAULT_ENCODER,
    finetune: bool = False,
    tokenizer: Any = None,
    output: str = "logits",
    output_index: Any = None,
    device: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    random_state: int = 0,
) -> Front:
    """Train classifiers along the fairness-accuracy front.

    Args:
        X: An array, a sparse matrix, a pandas or Polars table, a column of text, or a torch `Dataset`
            or `DataLoader`, whose items may hold the labels and groups.
        method: `"repair"` fits a plain model and repairs it along the path, and `"fair-ij"` fits a
            plain network and repairs it with Fair-IJ. `"cpt+"` trains a network onto each reference.
            `"cpt"`, `"linear"`, `"mgda"`, `"pmtl"` and `"epo"` are as published. `"auto"` is
            `"cpt+"` when `references` are given, and otherwise `"repair"`.
        model: A torch module, a function from the number of features to one, or (for `"repair"`) an
            unfitted scikit-learn classifier. It is copied, not changed.
        references: Rays of (fairness loss, accuracy loss); (2, 1) prefers accuracy. By default, the CPT
            paper's six.
        fairness_scale: What the fairness loss is multiplied by. `"auto"` puts a plain model on the ray
            (2, 1), and 1 is the paper's.
        validation, holdout: `(X, y, sensitive_features)`, with weights as an optional fourth. With
            neither, `X` is split 60/20/20.
        epochs, batch_size, learning_rate, decay, optimizer: A network's schedule. The rate is multiplied
            by `decay` after each epoch, and the optimizer is `"sgd"` or `"adam"`. By default, the method's.
        averaging, pruning: CPT's moving averages, and its pruning ratio. False turns either off.
        precision: `"auto"` multiplies wide layers in bfloat16 where the processor can; `"float32"` never does.
        encoder: For text, the name or folder of a sentence-transformers model.
        finetune: For text, train the encoder too.
        checkpoint: A folder where training saves its state. The same call resumes from it.

    The other arguments are those of `repair`.
    """
    check_choice("method", method, ["auto", *REPAIRS, *METHODS])
    check_choice("precision", precision, ["auto", "float32"])
    if method == "auto":
        method = "repair" if references is None else "cpt+"
    if method in REPAIRS and references is not None:
        raise InputError('References are for the methods that train towards them. Use method="cpt+".')
    if method not in REPAIRS and correction_features is not None:
        raise InputError('correction_features is for method="repair": the other methods add no correction.')
    rays, scale = _rays(references), None if fairness_scale == "auto" else fairness_scale
    if scale is not None:
        check_between("fairness_scale", scale, 0, np.inf)
    schedule = _given(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        decay=decay,
        optimizer=optimizer,
        averaging=averaging,
        pruning=pruning,
    )
    grouping = Grouping(bins, min_group_size, small_groups)
    roles = rows_for(
        (X, y, sensitive_features, sample_weight),
        validation,
        holdout,
        constraints,
        favorable,
        grouping=grouping,
        pos_label=pos_label,
        seed=random_state,
    )
    device = distributed.join(device, roles.training.y, roles.training.groups.pattern)
    goal = Goal.of(objective, threshold, roles.training)
    embedder = _embedder(roles, model, tokenizer, str(encoder), finetune)

    def repaired(predictor: Predictor, settings: dict[str, Any]) -> Front:
        solving = SolverOptions(seed=random_state)
        return repaired_front(
            predictor,
            roles,
            constraints,
            REPAIRS[method],
            solving,
            objective,
            threshold,
            favorable,
            correction_features,
            fitted_here=settings | {"method": method},
        )

    is_network = finetune or is_module(model) or (callable(model) and not hasattr(model, "fit"))
    if not is_network and (method == "repair" or (method == "fair-ij" and model is not None)):
        if schedule:
            roles.notes.append(f"No network is trained here, so {listing(schedule)} had no effect.")
        return repaired(_fit_plain(model, roles, embedder, random_state), {})
    if model is not None and not is_network:
        raise InputError(f'{method} trains torch modules only. For a {type(model).__name__}, use method="repair".')

    from fairfront.training.networks import untrained
    from fairfront.training.trainer import Trainer

    options = NetworkOptions(output=output, output_index=output_index, tokenizer=tokenizer, device=device)
    reader, features, network = untrained(model, roles, embedder, finetune, options, random_state)
    recipe = METHODS["cpt+" if method in REPAIRS else method].scheduled(features, network.size, schedule)
    folder = None if checkpoint is None else Path(checkpoint)
    trainer = Trainer(
        network, features, _objective(roles.training, constraints, goal), recipe, random_state, precision, folder
    )
    settings = {key: value for key, value in asdict(recipe).items() if key not in ("rule", "fitted_schedule")}
    if method in REPAIRS:
        plain = {key: settings[key] for key in ("epochs", "batch_size", "learning_rate", "decay", "optimizer")}
        return repaired(Predictor(reader, trainer.plain()[0]), plain)
    settings |= {"method": method, "model": network.describe(), "random_state": random_state}
    may_balance = objective is None and threshold is None
    search, goal = _steered(trainer, reader, roles, constraints, goal, may_balance, rays, scale, settings)
    return build_front(search, roles, goal, constraints, favorable, describe_columns(reader, roles))


def _steered(
    trainer: "Trainer",
    reader: Reader,
    roles: Roles,
    constraints: str,
    goal: Goal,
    may_balance: bool,
    rays: list[Pair],
    scale: Any,
    settings: dict[str, Any],
) -> tuple[Search, Goal]:
    rows, notes = roles.training, []
    _, logits = trainer.plain(brief=True)
    rare = int(rows.y.mean() < 0.5)
    if may_balance and np.mean(rows.y == rare) < 0.15 and np.mean((logits > 0)[rows.y == rare] == rare) <= LEAST_RECALL:
        goal = Goal.of("balanced_accuracy", None, rows)
        notes.append(balanced_note(rows.labels, rare))
        trainer = replace(trainer, objective=_objective(rows, constraints, goal))
        _, logits = trainer.plain(brief=True)
    candidates, scale = trainer.steer(settings["method"], rays, scale, logits)
    beyond = [candidate.details["ray"].reference for candidate in candidates if not candidate.details["ray"].reachable]
    if beyond:
        notes.append(f"The references {listing(beyond)} are out of reach: even a plain model is fairer than they ask.")
    return Search(reader, candidates, settings | {"fairness_scale": scale}, notes), goal


def _objective(rows: Rows, constraints: str, goal: Goal) -> Objective:
    """Classes are weighted so that the goal's threshold is the best place to cut the trained model."""
    weights = rows.weights * (goal.class_costs(rows.labels) * [1, np.exp(goal.cut(rows.labels))])[rows.y]
    return Objective(rows.cells(constraints), rows.y, weights / weights.mean())


def _fit_plain(model: Any, roles: Roles, embedder: Embedder | None, seed: int) -> Predictor:
    from fairfront.training import plain

    if model is not None:
        return plain.fit_estimator(model, roles, embedder, seed)
    return plain.fit_head(roles, embedder) if embedder else plain.fit_booster(roles, seed)


def _embedder(roles: Roles, model: Any, tokenizer: Any, encoder: str, finetune: bool) -> Embedder | None:
    """For text that nothing of the user's reads itself."""
    X = roles.training.X
    embeds = is_text(X) and tokenizer is None and not is_pipeline(model)
    if finetune and not (embeds and model is None):
        raise InputError(
            "finetune=True tunes the default text model. Your own module trains whatever requires a gradient."
        )
    if tokenizer is not None and not is_module(model):
        raise InputError("tokenizer= needs the torch module that reads its tokens, as model=.")
    if not embeds:
        return None
    embedder = Embedder(str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder, X.name)
    if not finetune:
        for rows in (roles.training, roles.validation, roles.holdout):
            embedder.remember(rows.X)
    return embedder


def _rays(references: Any) -> list[Pair]:
    if references is None:
        return list(REFERENCES)
    try:
        pairs = [
            (fairness, accuracy)
            for fairness, accuracy in (ray.tolist() if hasattr(ray, "tolist") else ray for ray in references)
        ]
    except (TypeError, ValueError):
        pairs = []
    if not pairs:
        raise InputError(
            f"references must be a list of (fairness, accuracy) pairs, such as [(1, 1), (1, 2)], not {references!r}."
        )
    limits.check_limit(len(pairs), limits.REFERENCES, "references", "Train them in turns, and add the fronts.")
    for number in (number for pair in pairs for number in pair):
        check_between("Each number in references", number, 0, np.inf)
    return pairs


def _given(**schedule: Any) -> dict[str, Any]:
    """The parts of the schedule that the user set, checked."""
    given = {key: value for key, value in schedule.items() if value is not None}
    if isinstance(given.get("pruning"), bool):
        given["pruning"] = METHODS["cpt"].pruning * given["pruning"]
    check_count("epochs", given.get("epochs", 1))
    check_count("batch_size", given.get("batch_size", 2), least=2)
    check_between("learning_rate", given.get("learning_rate", 1), 0, np.inf)
    check_between("decay", given.get("decay", 1), 0, 1, closed=True)
    check_between("pruning", given.get("pruning", 0), 0, 1, closed=True)
    check_choice("optimizer", given.get("optimizer", "sgd"), ["sgd", "adam"])
    return given
