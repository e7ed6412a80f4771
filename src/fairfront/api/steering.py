"""`Steering`."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from fairfront.core.columns import as_table, to_numpy
from fairfront.core.constraints import ConstraintsLike
from fairfront.core.grouping import Bins, Grouping, Unknown
from fairfront.core.labels import PositiveLabel
from fairfront.core.outcomes import DECISIONS
from fairfront.core.policy import Comparison
from fairfront.core.target import Binary, Classes
from fairfront.core.types import ColumnLike, GroupsLike, Label, TableLike, UserModel
from fairfront.data.given import Rows, checked
from fairfront.data.heads import HeadChoice, chosen_heads, head_labels, label_of_heads
from fairfront.data.roles import Reading, coded_roles
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError, check_between, check_choice, listing
from fairfront.methods.options import SteeringOptions
from fairfront.methods.steered.recipes import RECIPES
from fairfront.optional import require

if TYPE_CHECKING:
    import torch

    from fairfront.methods.own_loop.aim import Aim

_IDENTITY = "rows and aim"
_NOTABLE_EXCESS = 0.01
"""A smaller miss is within the noise of most validation rows."""


class Steering:
    """A loss for your own torch loop, which steers a classifier to the constraints' tolerances or to a ray.

    Call it with each batch's logits and the positions of its rows, in place of your cross-entropy. It certifies
    nothing: pass the checkpoints to `front_of` for that.

    Args:
        y: The labels of all the training rows, as cross-entropy takes them: 0, 1 and so on. For a model with a sigmoid
            head for each label, a table of them, in the order of the heads.
        sensitive_features: Their groups, in any form that `audit` takes. A row with no group counts for accuracy.
        constraints: Criteria on decisions. Without `reference`, each needs a tolerance, such as `max_gap`.
        reference: A ray of (fairness loss, accuracy loss) to aim at instead, as in `train`.
        validation: `(y, sensitive_features)` of other rows, whose logits you pass to `validate`. Their weights may
            come third.
        heads: For a table of labels: the names of those that the constraints hold for, or `"any"` for the decision
            that some head fires. By default, each of them.
        method: For a ray: `"cpt+"`, or `"cpt"` as published, which needs `parameters`.
        parameters: For `"cpt"`, the parameters that are trained.
        fairness_scale: For a ray, the factor on the fairness loss. It is 1 in the paper.
        sample_weight, pos_label, label_threshold, favorable: As in `train`.
        bins, min_group_size, small_groups, unknown: How groups are formed, as in `train`.

    Example:
        >>> import torch
        >>> steering = ff.Steering(y, sensitive_features=sex, constraints=ff.Constraint("equalized_odds", max_gap=0.1))
        >>> model, inputs = torch.nn.Linear(5, 1), torch.tensor(X, dtype=torch.float32)
        >>> optimizer = torch.optim.Adam(model.parameters(), 0.02)
        >>> for rows in torch.randperm(len(y)).split(64):
        ...     optimizer.zero_grad()
        ...     steering(model(inputs[rows]), rows).backward()
        ...     optimizer.step()
    """

    def __init__(
        self,
        y: ColumnLike | TableLike,
        *,
        sensitive_features: GroupsLike,
        constraints: ConstraintsLike | None = None,
        reference: Sequence[float] | None = None,
        validation: Sequence[TableLike] | None = None,
        heads: Sequence[str] | str | None = None,
        method: Literal["cpt+", "cpt"] = "cpt+",
        parameters: "Iterable[torch.Tensor] | None" = None,
        fairness_scale: float = 1.0,
        sample_weight: ColumnLike = None,
        pos_label: PositiveLabel | None = None,
        label_threshold: float | None = None,
        favorable: Label | None = None,
        bins: Bins | None = None,
        min_group_size: float | None = None,
        small_groups: Literal["merge", "drop"] = "merge",
        unknown: Unknown | None = None,
    ) -> None:
        require("torch", "torch")
        from fairfront.methods.own_loop.heads import HeadsAim
        from fairfront.methods.own_loop.rays import RayAim
        from fairfront.methods.own_loop.steered import SteeredLabels
        from fairfront.methods.own_loop.tolerances import ToleranceAim

        trained = [] if parameters is None else [own for own in parameters if own.requires_grad]
        _check_aim(reference, method, trained, fairness_scale, validation)
        grouping = Grouping(bins, min_group_size, small_groups, unknown)
        reading = Reading(constraints, grouping, pos_label, label_threshold, favorable=favorable)
        given = {"training": Rows(None, y, sensitive_features, sample_weight)}
        if validation is not None:
            given["validation"] = Rows(None, validation[0], validation[1], *validation[2:])
        reading = reading.of_labels(given)
        labels = as_table(y, "y")

        self._aim: Aim | HeadsAim
        if labels.shape[1] == 1:
            if heads is not None:
                raise InputError("heads= names columns of y, which must then be a table with one for each head.")
            if pos_label is None and label_threshold is None and _holds_several_codes(labels):
                reading = replace(reading, task=Classes.task)
            training, new_rows, policy = _coded(given, reading, needs_tolerance=reference is None)
            self._labels = SteeredLabels(training.y, None if new_rows is None else new_rows.y)
            self._widths = [1, 2] if isinstance(training.target, Binary) else [training.target.outputs]
            if reference is None:
                self._aim = ToleranceAim(training, new_rows, policy)
            else:
                (ray,) = SteeringOptions([reference]).rays
                self._aim = RayAim(training, new_rows, policy, RECIPES[method], ray, fairness_scale, trained)
        else:
            if reference is not None or pos_label is not None:
                raise InputError("A table of labels takes tolerances, and neither reference= nor pos_label=.")
            tables = {role: head_labels(rows.y, label_threshold) for role, rows in given.items()}
            columns = tuple(tables["training"])
            aims = {}
            for name in chosen_heads(heads, list(columns)):
                deciding = HeadChoice(columns, name).deciding
                own = {role: given[role]._replace(y=label_of_heads(table, deciding)) for role, table in tables.items()}
                training, new_rows, policy = _coded(own, replace(reading, label_threshold=None), needs_tolerance=True)
                aims[name] = ToleranceAim(training, new_rows, policy, adds_accuracy=False)
            self._labels = SteeredLabels(tables["training"], tables.get("validation"))
            self._widths = [labels.shape[1]]
            self._aim = HeadsAim(tables["training"], training.weights, aims)
        self._has_heads = labels.shape[1] > 1
        self._rows = len(training)
        self._validation_rows = None if new_rows is None else len(new_rows)
        aimed = repr(([each.constraint for each in policy], reference, method, fairness_scale, heads))
        of_rows = (training.y, training.groups.pattern, training.weights)
        self._identity = zlib.crc32(b"".join(each.tobytes() for each in of_rows) + aimed.encode())

    def __len__(self) -> int:
        return self._rows

    def __call__(self, logits: "torch.Tensor", rows: ColumnLike) -> "torch.Tensor":
        """The batch's loss, as a mean over its rows.

        Args:
            logits: For a binary label one or two a row, and otherwise one for each class or head. A single logit
                is that of the label 1. A model's output that has `logits` works too.
            rows: Each row's position in `y`, from 0. Batches must be drawn at random from all the rows.
        """
        scores, positions = self._scores(logits), np.asarray(to_numpy(rows))
        is_valid = positions.dtype.kind in "iu" and positions.shape == scores.shape[:1]
        if not is_valid or not len(positions) or positions.min() < 0 or positions.max() >= self._rows:
            raise InputError(
                f"rows must hold one position for each of the {len(scores)} logits, from 0 to {self._rows - 1}."
            )
        if not scores.requires_grad:
            raise InputError("These logits have no gradient. Steering is for training rows; pass others to validate.")
        return self._aim.loss(scores, positions.astype(np.intp))

    def validate(self, logits: "torch.Tensor | np.ndarray") -> None:
        """Correct the aim by the `validation` rows. Call it once an epoch or more.

        Args:
            logits: The model's logits of all those rows, in their order.
        """
        self._aim.validate(self._validation_scores(logits))

    def land(
        self,
        parameters: "Iterable[torch.Tensor]",
        training_logits: "Callable[[np.ndarray], torch.Tensor]",
        validation_logits: "Callable[[], torch.Tensor | np.ndarray]",
        batch_size: int = 32,
    ) -> float:
        """After the last step, move the parameters a little, so that the validation gap is at its tolerance.

        Put the model in evaluation mode first. It is for tolerances on one column of labels.

        Args:
            parameters: The model's. Those that are frozen stay as they are.
            training_logits: Gives the logits of the training rows at these positions, with their gradient.
            validation_logits: Gives the logits of all the validation rows, in their order.
            batch_size: How many positions `training_logits` is given at once.

        Returns:
            How far the worst gap on the validation rows then lies past its tolerance. It is negative within it.
        """
        import torch

        from fairfront.methods.own_loop.landing import land
        from fairfront.methods.own_loop.tolerances import ToleranceAim

        if not isinstance(self._aim, ToleranceAim):
            raise InputError("land is for tolerances on one column of labels. Use repair on the trained model instead.")
        trained = [own for own in parameters if own.requires_grad]
        if not trained:
            raise InputError("None of these parameters requires a gradient, so none can move.")
        check_between("batch_size", batch_size, 0, np.inf)

        @torch.no_grad()
        def validation_scores() -> np.ndarray:
            return self._validation_scores(validation_logits())

        excess = land(
            self._aim, trained, lambda rows: self._scores(training_logits(rows)), validation_scores, batch_size
        )
        if excess > _NOTABLE_EXCESS:
            warnings.warn(
                f"The validation gap is still {excess:.3f} past its tolerance, which no small move closes at a fair "
                "cost in accuracy. Train for longer, or use repair on this model.",
                stacklevel=2,
            )
        return excess

    def _validation_scores(self, logits: UserModel) -> np.ndarray:
        import torch

        from fairfront.models.torch.devices import on_host

        if self._validation_rows is None:
            raise InputError("Give Steering the validation rows' labels and groups, as validation=(y, groups).")
        scores = on_host(self._scores(torch.as_tensor(getattr(logits, "logits", logits))))
        if len(scores) != self._validation_rows or not np.isfinite(scores).all():
            raise InputError(
                f"Pass finite logits of all {self._validation_rows:,} validation rows. These are {len(scores):,}."
            )
        return scores

    @property
    def validates(self) -> bool:
        """Whether it was given validation rows."""
        return self._validation_rows is not None

    def _scores(self, logits: UserModel) -> "torch.Tensor":
        table: torch.Tensor = (logits.logits if hasattr(logits, "logits") else logits).float()
        table = table.reshape(-1, 1) if table.ndim < 2 else table
        if table.ndim > 2 or table.shape[1] not in self._widths:
            widths = " or ".join(map(str, self._widths))
            raise InputError(f"The labels need {widths} logits a row, and these have the shape {tuple(table.shape)}.")
        return table[:, 1:] - table[:, :1] if table.shape[1] == 2 and not self._has_heads else table

    def figures(self) -> dict[str, float]:
        """Where the model is estimated to stand, for a log.

        For tolerances, these are the largest `excess` over one and the highest `price` that is being paid. For a ray,
        they are its two losses and the `miss` of their ratio.
        """
        return self._aim.figures()

    def state_dict(self) -> "dict[str, torch.Tensor]":
        """All that it has learnt, as tensors, to save with a checkpoint. It holds each training row's latest score."""
        import torch

        saved = self._aim.saved() | {_IDENTITY: np.array(self._identity)}
        return {name: torch.tensor(values) for name, values in saved.items()}

    def load_state_dict(self, state: "dict[str, torch.Tensor]") -> None:
        """Resume a run.

        Args:
            state: What `state_dict` gave, for the same rows and the same aim.
        """
        arrays = {name: values.cpu().numpy().copy() for name, values in state.items()}
        if arrays.pop(_IDENTITY, None) != self._identity:
            raise InputError("This state is of other rows or another aim, so the run cannot be resumed from it.")
        self._aim.restore(arrays)

    def callback(self) -> UserModel:
        """A callback for Lightning, which saves and resumes the state, and validates by `validation_step`'s result."""
        from fairfront.methods.own_loop.lightning import callback_for

        return callback_for(self)

    def trainer(self, *arguments: UserModel, **options: UserModel) -> UserModel:
        """A `transformers.Trainer` that is steered. Its `land()` takes no arguments.

        Args:
            arguments, options: Those of `transformers.Trainer`. Its `train_dataset` must be the rows of `y` in their
                order, and its `eval_dataset` those of any `validation`.
        """
        require("transformers", "text")
        from fairfront.methods.own_loop.hugging_face import SteeredTrainer

        return SteeredTrainer(self, self._labels, *arguments, **options)


def _check_aim(reference: object, method: str, trained: Sequence[object], scale: float, validation: object) -> None:
    check_choice("method", method, ["cpt+", "cpt"])
    check_between("fairness_scale", scale, 0, np.inf)
    if validation is not None and not (isinstance(validation, tuple | list) and len(validation) in (2, 3)):
        raise InputError("validation must be (y, sensitive_features), or those and sample_weight.")
    if reference is None and (method != "cpt+" or scale != 1):
        raise InputError("method= and fairness_scale= are for a ray. Pass reference=, or leave them out.")
    if (method == "cpt") != bool(trained):
        raise InputError('method="cpt" needs parameters=model.parameters(), and nothing else takes them.')
    if method == "cpt" and validation is not None:
        raise InputError("CPT as published sees its training rows alone. Leave validation= out.")


def _holds_several_codes(labels: TableLike) -> bool:
    """Whether the one column has whole numbers of more than two classes. Steering has no regression."""
    values = pd.to_numeric(pd.Series(labels.iloc[:, 0].dropna().unique()), errors="coerce")
    return len(values) > 2 and bool((values % 1 == 0).all())


def _coded(
    given: dict[str, Rows], reading: Reading, needs_tolerance: bool
) -> tuple[CodedRows, CodedRows | None, list[Comparison]]:
    parts = {role: checked(role, rows._replace(X=np.zeros((len(rows.y), 1)))) for role, rows in given.items()}
    if any(not part.weights.all() for part in parts.values()):
        raise InputError("Steering needs weights above zero. Leave the other rows out of the training.")
    coded, policy, _ = coded_roles(parts, reading, None)
    training = coded["training"]
    if not all(rows.has_label.all() for rows in coded.values()):
        raise InputError("Steering needs a label for every row. Only the groups may be missing.")
    for constraint in (each.constraint for each in policy):
        if constraint.kind(training.target) is not DECISIONS:
            raise InputError(f"Steering is for criteria on decisions. For {constraint.criterion}, use train or repair.")
        if needs_tolerance and not constraint.has_tolerance:
            raise InputError(
                f"Give {constraint.criterion} a tolerance, as in Constraint(..., max_gap=0.05), or pass reference=."
            )
    classes = list(training.target.classes)
    if classes != list(range(len(classes))):
        raise InputError(
            f"The labels {listing(classes)} do not say which logit is whose. Pass y as the numbers that your "
            "cross-entropy would take: 0 for the first logit, 1 for the second or only one, and so on."
        )
    return training, coded.get("validation"), policy
