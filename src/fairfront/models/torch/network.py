"""The adapter for any torch module."""

import copy
import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np
import safetensors.torch
import torch
from torch import nn

from fairfront.core.links import POISSON_POWER, Link
from fairfront.core.target import Binary, Classes, Number, Target
from fairfront.core.types import Json, UserModel
from fairfront.data.datasets import by_length
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import Features
from fairfront.data.text import Embedder
from fairfront.errors import InputError, check_choice
from fairfront.models.base import LARGE_MODEL, Differentiable, Jacobian, Reader, TrainingLoss, loss_derivatives
from fairfront.models.head_names import output_names
from fairfront.models.torch.autodiff import is_linear, jacobian_of, last_layer
from fairfront.models.torch.calling import PROBABILITY_CLIP, Calling
from fairfront.models.torch.devices import batches, is_half, on_host
from fairfront.models.torch.head import split
from fairfront.models.torch.module import Module, copy_of, first_rows, tolerance_of
from fairfront.models.torch.peft_adapters import saving_whole
from fairfront.models.torch.saving import module_from, module_record
from fairfront.optional import is_hugging_face, require

if TYPE_CHECKING:
    from fairfront.models.onnx.graph import Graph

LossFunction: TypeAlias = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""From a module's output and the labels to each row's loss, or their mean or sum."""


class _UsualLoss(NamedTuple):
    """The loss that modules are usually trained with, for one task."""

    names: tuple[str, ...]
    scale: float
    """Torch's loss is this times the target's own."""


_CROSS_ENTROPY = _UsualLoss(("bce", "cross_entropy", "binary_cross_entropy", "log_loss"), scale=1)
_USUAL_LOSSES = {
    Binary.task: _CROSS_ENTROPY,
    Classes.task: _CROSS_ENTROPY,
    Number.task: _UsualLoss(("mse", "squared_error"), scale=2),
}
_EXAMPLE_ROWS = 3
"""The exporter would take a batch of one row for a fixed size."""
_LEAST_EXPORTING_TORCH = "2.8"
_SAME_LOSS = 1e-4
"""Two float32 sums of the same losses agree within this share."""


@dataclass(frozen=True, eq=False)
class Network(Module, Differentiable):
    kind = "torch"

    loss: LossFunction | str | None = None
    weight_decay: float = 0.0
    has_own_weights: bool = False
    """Whether it scores one head of several, and no other head reads the moving weights that this one does."""

    @property
    def is_linear(self) -> bool:
        return self.linear

    @property
    def tolerance(self) -> float:
        return tolerance_of(self.dtype)

    @property
    def link(self) -> Link:
        """A module says that it returns a logarithm by the loss that it was trained with."""
        return Link.LOG if isinstance(self.loss, nn.PoissonNLLLoss) and self.loss.log_input else Link.IDENTITY

    @property
    def variance_power(self) -> float | None:
        return POISSON_POWER if self.link is Link.LOG else None

    @property
    def returns_scores(self) -> bool:
        return not self.calling.gives_probabilities

    @property
    def label_names(self) -> list[str]:
        """The names in a Hugging Face model's configuration."""
        names = output_names(self.module)
        return names if 1 < len(names) == self.width else []

    @property
    def is_pretrained(self) -> bool:
        return is_hugging_face(self.module)

    @property
    def in_single_precision(self) -> bool:
        return self.dtype != torch.float64

    @property
    def in_half_precision(self) -> bool:
        return is_half(self.dtype)

    @property
    def has_kinks(self) -> bool:
        return self.calling.takes_highest

    @property
    def scored_heads(self) -> tuple[int, ...]:
        index = self.calling.output_index
        if not self.heads or index is None or isinstance(index, str):
            return ()
        return index if isinstance(index, tuple) else (index,)

    @property
    def head_names(self) -> tuple[str, ...]:
        return self.heads

    @property
    def moves_several_heads(self) -> bool:
        return bool(self.heads) and not self.has_own_weights

    @torch.no_grad()
    def head_logits(self, features: Features) -> np.ndarray:
        every_head = self.calling.of_every_head
        outputs = torch.cat([every_head.raw(self.present, self.inputs(batch)) for batch in batches(features)])
        logits = torch.logit(outputs, eps=PROBABILITY_CLIP) if self.calling.gives_probabilities else outputs
        _, restore = by_length(features)
        return on_host(logits)[restore]

    def ask(self, native: nn.Module, features: Features, target: Target) -> np.ndarray:
        return target.expected(Module(native, self.calling).scores(features))

    def jacobian(self, features: Features) -> Jacobian:
        return jacobian_of(self.in_precision(torch.float32), features)  # a mean's gradient vanishes in less

    def head(self, features: Features) -> tuple[Self, Features]:
        head_and_inputs = split(self, features)
        return (self, features) if head_and_inputs is None else head_and_inputs

    def choose(self, names: Sequence[str], features: Features) -> Self:
        """The network with these parameters moving. A name may also be a submodule's."""
        parameters = [name for name, _ in self.module.named_parameters()]
        submodules = [name for name, _ in self.module.named_modules() if name]
        for name in names:
            check_choice("parameter", name, parameters + submodules)
        prefixes = tuple(f"{name}." for name in names)
        moving = [name for name in parameters if name in names or name.startswith(prefixes)]
        if not moving:
            raise InputError(f"parameters={list(names)!r} names no parameter of the module.")
        chosen = replace(self, moving=moving)
        trial = first_rows(features)
        chosen = replace(chosen, linear=split(chosen, trial) is not None or is_linear(chosen, trial))
        return replace(chosen, has_own_weights=chosen._leaves_other_heads(trial))

    def _leaves_other_heads(self, trial: Features) -> bool:
        """Whether the other heads stay exactly as they are, when the scored head moves along its gradient."""
        if len(self.scored_heads) != 1 or not self.linear:
            return False
        (gradient,) = self.jacobian(trial).vjp(np.ones((1, trial.shape[0], 1)))
        change = self.moved(gradient).head_logits(trial) - self.head_logits(trial)
        return not np.delete(change, self.scored_heads, axis=1).any()

    def moving_by(self, names: str | Sequence[str] | None, features: Features) -> Self:
        """The network with the parameters moving that the user's `parameters=` names."""
        if names is None:
            return self._moving_by_default(features)
        if not isinstance(names, str):
            return self.choose(names, features)
        if names == "all":
            return self.choose([name for name, _ in self.module.named_parameters()], features)
        if names == "last":
            return self.choose(last_layer(self, features), features)
        return self.choose([names], features)

    def _moving_by_default(self, features: Features) -> Self:
        """What requires a gradient moves, or only the last layer of a large network or of one with other heads."""
        parameters = dict(self.module.named_parameters())
        trainable = [name for name, value in parameters.items() if value.requires_grad]
        network = self.choose(trainable or list(parameters), features)
        last = network.last_layer(features) if network.size >= LARGE_MODEL or self.heads else None
        return network if last is None else last[0]

    def last_layer(self, features: Features) -> tuple[Self, np.ndarray] | None:
        names = [name for name in last_layer(self, features) if name in self.moving]
        if not names:
            return None
        last = self.choose(names, features)
        if not last.linear:
            return None
        places = [np.arange(self.slices[name].start, self.slices[name].stop) for name in last.moving]
        return last, np.concatenate(places)

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        layer, *other_layers = (part for part in self.module.modules() if list(part.parameters(recurse=False)))
        if other_layers or not (self.linear and isinstance(layer, nn.Linear) and layer.in_features == len(features)):
            return None
        weight_mask = np.tile(features, layer.out_features)
        bias_mask = np.zeros(layer.out_features, bool)
        return np.concatenate([weight_mask if value.ndim == 2 else bias_mask for value in self.parameters.values()])

    def training_loss(self, target: Target, y: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        if callable(self.loss):
            return TrainingLoss(partial(self._derivatives, self.loss), weights, self.weight_decay)
        usual = _USUAL_LOSSES[target.task]
        if self.loss:
            check_choice("loss", self.loss, usual.names)
        return TrainingLoss(partial(loss_derivatives, target), weights, self.weight_decay / usual.scale)

    @torch.enable_grad()
    def _derivatives(self, loss: LossFunction, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient of the user's loss in its scores, and the convex part of its Hessian."""
        if isinstance(loss, nn.Module):
            loss = copy.deepcopy(loss).cpu().float()
        variables = torch.tensor(scores, dtype=torch.float32, requires_grad=True)
        labels = torch.tensor(y, dtype=torch.float32 if self.width == 1 else torch.long)
        output = self.calling.as_output(variables, self.width)
        if self.width == 1 and _takes_column(loss, output, labels):
            output = output[:, None]
        value = loss(output, labels)
        is_mean = value.ndim == 0 and getattr(loss, "reduction", "mean") != "sum"
        total = value * len(y) if is_mean else value.sum()

        (gradients,) = torch.autograd.grad(total, variables, create_graph=True)
        hessians = np.zeros((*scores.shape, scores.shape[1]))
        if gradients.requires_grad:  # if not, the loss is linear in the scores
            for place, summed in enumerate(gradients.sum(dim=0)):
                (row,) = torch.autograd.grad(summed, variables, retain_graph=True, materialize_grads=True)
                hessians[:, place] = on_host(row)
        eigenvalues, eigenvectors = np.linalg.eigh(hessians)
        convex_part = (eigenvectors * eigenvalues.clip(min=0)[:, None]) @ eigenvectors.swapaxes(1, 2)
        return on_host(gradients), convex_part

    def native(self) -> nn.Module:
        module = self._moved_copy()
        return module if self.change is None else saving_whole(module, self.moving_layers)

    def _moved_copy(self) -> nn.Module:
        module = copy_of(self.module)
        for name, parameter in module.named_parameters():
            if name in self.parameters:
                parameter.detach().copy_(self.parameters[name])
        return module.to(self.home)

    def describe(self) -> str:
        return f"{type(self.module).__name__} (torch)"

    def write(self, path: Path) -> nn.Module:
        reloaded = copy_of(self.module)
        if path.suffix.lower() in (".pt", ".pth"):
            torch.save(self._moved_copy().cpu().state_dict(), path)
            reloaded.load_state_dict(torch.load(path, weights_only=True))
        else:
            safetensors.torch.save_model(self._moved_copy().cpu(), str(path))
            safetensors.torch.load_model(reloaded, path)
        return reloaded

    def to_onnx(self, graph: "Graph", features: str, reader: Reader) -> str:
        require("onnxscript", "onnx")
        if torch.__version__ < _LEAST_EXPORTING_TORCH:
            raise InputError(f"A module's ONNX form needs torch {_LEAST_EXPORTING_TORCH} or later.")
        if self.in_half_precision:
            raise InputError(
                "The module was certified in half precision, and its ONNX form would decide some rows otherwise, in "
                "float32. Export its weights as .safetensors, or repair module.float()."
            )
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        if not isinstance(reader, AsGiven | TableEncoder | Embedder):
            raise InputError("A module behind a Pipeline has no ONNX form here. Use torch.onnx.export on the module.")
        module = _Scores(self.native().cpu().float(), self.calling).eval()
        try:
            with warnings.catch_warnings(action="ignore"):
                program = torch.onnx.export(
                    module,
                    (torch.zeros(_EXAMPLE_ROWS, *reader.shape),),
                    input_names=["x"],
                    dynamic_shapes=({0: "rows"},),
                    opset_version=graph.OPSETS[""],
                    dynamo=True,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(f"torch cannot convert this module to ONNX: {error.__cause__ or error}") from error
        assert program is not None
        return graph.double(graph.include(program.model_proto, {"x": graph.single(features)}))

    @property
    def users_object(self) -> nn.Module:
        return self.module

    def record(self) -> Json:
        module = self.module if self.change is None else self._moved_copy()
        index = self.calling.output_index
        return module_record(module) | {
            "output": self.calling.output,
            "output_index": list(index) if isinstance(index, tuple) else index,
            "whole_numbers": self.calling.whole_numbers,
            "moving": self.moving,
            "heads": list(self.heads),
        }

    @classmethod
    def from_record(cls, record: Json, supplied: UserModel) -> "Network":
        index = record["output_index"]
        calling = Calling(record["output"], tuple(index) if isinstance(index, list) else index, record["whole_numbers"])
        return cls(module_from(record, supplied), calling, record["moving"], heads=tuple(record.get("heads", ())))


def _takes_column(loss: LossFunction, output: torch.Tensor, labels: torch.Tensor) -> bool:
    """Whether the loss expects a column, as one output unit gives. A wrong shape fails, or pairs rows with others."""
    try:
        with warnings.catch_warnings(action="ignore"):
            together = loss(output[:2], labels[:2]).sum()
            apart = loss(output[:1], labels[:1]).sum() + loss(output[1:2], labels[1:2]).sum()
    except (IndexError, ValueError):
        return True
    is_sum = torch.isclose(together, apart, rtol=_SAME_LOSS)
    is_mean = torch.isclose(2 * together, apart, rtol=_SAME_LOSS)
    return not (is_sum or is_mean)


class _Scores(nn.Module):
    """A module whose output is the scores, for the ONNX exporter."""

    def __init__(self, module: nn.Module, calling: Calling) -> None:
        super().__init__()
        self.module = module
        self.calling = calling

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.calling.scores(self.module, x.long() if self.calling.whole_numbers else x)
