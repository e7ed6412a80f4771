"""`train`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairfront import distributed, limits
from fairfront.api.repaired_front import repaired_front
from fairfront.api.task import Task, check_seed
from fairfront.core.groups import Bins, Grouping
from fairfront.data.roles import Roles, assign_roles
from fairfront.data.rows import is_text
from fairfront.data.text import DEFAULT_ENCODER, Embedder
from fairfront.errors import InputError, check_between, check_choice, check_count, listing
from fairfront.front.front import Front
from fairfront.methods.solvers import SolverOptions
from fairfront.methods.steered.recipes import METHODS
from fairfront.methods.steered.rules.cpt import REFERENCES
from fairfront.methods.steered.rules.rule import Pair
from fairfront.models.adapt import NetworkOptions, is_module
from fairfront.models.base import Predictor
from fairfront.models.estimators import is_pipeline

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
    if fairness_scale != "auto":
        check_between("fairness_scale", fairness_scale, 0, np.inf)
    rays, scale = _rays(references), None if fairness_scale == "auto" else float(fairness_scale)
    schedule = _given(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        decay=decay,
        optimizer=optimizer,
        averaging=averaging,
        pruning=pruning,
    )
    seed, rows = check_seed(random_state), (X, y, sensitive_features, sample_weight)
    roles = assign_roles(rows, validation, holdout, Grouping(bins, min_group_size, small_groups), pos_label, seed)
    task = Task(roles, constraints, seed, favorable, objective, threshold)
    device = distributed.join(device, roles.training.y, roles.training.groups.pattern)
    embedder = _embedder(roles, model, tokenizer, str(encoder), finetune, device)

    def repaired(predictor: Predictor, settings: dict[str, Any]) -> Front:
        solving, settings = SolverOptions(seed=seed), settings | {"method": method}
        return repaired_front(task, predictor, REPAIRS[method], solving, correction_features, fitted_here=settings)

    is_network = finetune or is_module(model) or (callable(model) and not hasattr(model, "fit"))
    if not is_network and (method == "repair" or (method == "fair-ij" and model is not None)):
        if schedule:
            roles.notes.append(f"No network is trained here, so {listing(schedule)} had no effect.")
        return repaired(_fit_plain(model, roles, embedder, seed), {})
    if model is not None and not is_network:
        raise InputError(f'{method} trains torch modules only. For a {type(model).__name__}, use method="repair".')

    from fairfront.api.steered_front import objective_for, steered_front
    from fairfront.methods.steered.networks import untrained
    from fairfront.methods.steered.trainer import Trainer

    options = NetworkOptions(output=output, output_index=output_index, tokenizer=tokenizer, device=device)
    reader, features, network = untrained(model, roles, embedder, finetune, options, seed)
    recipe = METHODS["cpt+" if method in REPAIRS else method].scheduled(features, network, schedule)
    folder = None if checkpoint is None else Path(checkpoint)
    trainer = Trainer(network, features, objective_for(task, task.goal), recipe, seed, precision, folder)
    if method in REPAIRS:
        return repaired(Predictor(reader, trainer.plain()[0]), recipe.schedule)
    return steered_front(task, trainer, reader, method, rays, scale)


def _fit_plain(model: Any, roles: Roles, embedder: Embedder | None, seed: int) -> Predictor:
    from fairfront.methods import plain

    if model is not None:
        return plain.fit_estimator(model, roles, embedder, seed)
    return plain.fit_head(roles, embedder) if embedder else plain.fit_booster(roles, seed)


def _embedder(roles: Roles, model: Any, tokenizer: Any, encoder: str, finetune: bool, device: Any) -> Embedder | None:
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
    from fairfront.models.torch.devices import pick_device

    name = str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder
    embedder = Embedder(name, X.name, str(pick_device(device)))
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
