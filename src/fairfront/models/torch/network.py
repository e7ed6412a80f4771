"""The adapter for any torch module."""

import copy
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import nn

from fairfront.core.target import Number, Target
from fairfront.data.rows import take
from fairfront.errors import InputError, check_choice
from fairfront.models.base import LARGE_MODEL, Differentiable, Jacobian, TrainingLoss, loss_derivatives
from fairfront.models.torch.autodiff import is_linear, jacobian_of, last_layer
from fairfront.models.torch.calling import Calling
from fairfront.models.torch.devices import on_host
from fairfront.models.torch.head import split
from fairfront.models.torch.module import Module, copy_of, tolerance_of
from fairfront.models.torch.saving import module_from, module_record
from fairfront.optional import require

_CROSS_ENTROPY = ("bce", "cross_entropy", "binary_cross_entropy", "log_loss")
_SQUARED_ERROR = ("mse", "squared_error")


@dataclass(frozen=True, eq=False)
class Network(Module, Differentiable):
    kind = "torch"
    loss: Any = None
    weight_decay: float = 0.0

    @property
    def is_linear(self) -> bool:
        return self.linear

    @property
    def tolerance(self) -> float:
        return tolerance_of(next(self.module.parameters()).dtype)

    @property
    def task(self) -> str | None:
        """One output may be a logit or a number."""
        return None if self.width == 1 else "binary" if self.width == 2 else "multiclass"

    @property
    def log_link(self) -> bool:
        """A module says that it returns a logarithm by the loss that it was trained with."""
        return isinstance(self.loss, nn.PoissonNLLLoss) and self.loss.log_input

    @property
    def label_names(self) -> list[str]:
        """Those in a Hugging Face model's configuration."""
        names = getattr(getattr(self.module, "config", None), "id2label", None) or {}
        return [str(names[place]) for place in sorted(names)] if len(names) == self.width > 1 else []

    def ask(self, native: Any, features: Any, target: Target) -> np.ndarray:
        return target.expected(Module(native, self.calling).scores(features))

    def jacobian(self, features: Any) -> Jacobian:
        return jacobian_of(self.in_precision(torch.float32), features)  # a mean's gradient vanishes in less

    def head(self, features: Any) -> tuple[Self, Any]:
        return split(self, features) or (self, features)

    def choose(self, names: Sequence[str], features: Any) -> Self:
        """Let these parameters move. A name may also be a submodule's."""
        own = [name for name, _ in self.module.named_parameters()]
        for name in names:
            check_choice("parameter", name, own + [part for part, _ in self.module.named_modules() if part])
        moving = [p for p in own if any(p == name or p.startswith(f"{name}.") for name in names)]
        if not moving:
            raise InputError(f"parameters={list(names)!r} names no parameter of the module.")
        chosen, few = replace(self, moving=moving), take(features, slice(0, 4))
        return replace(chosen, linear=split(chosen, few) is not None or is_linear(chosen, few))

    def moving_by(self, names: str | Sequence[str] | None, features: Any) -> Self:
        """As the user's `parameters=` says. By default what requires a gradient, or a large network's last layer."""
        named = dict(self.module.named_parameters())
        if names is None:
            network = self.choose([n for n, value in named.items() if value.requires_grad] or list(named), features)
            last = network.last_layer(features) if network.size >= LARGE_MODEL else None
            return network if last is None else last[0]
        if isinstance(names, str):
            names = list(named) if names == "all" else last_layer(self, features) if names == "last" else [names]
        return self.choose(names, features)

    def last_layer(self, features: Any) -> tuple[Self, np.ndarray] | None:
        names = [name for name in last_layer(self, features) if name in self.moving]
        if not names or not (last := self.choose(names, features)).linear:
            return None
        return last, np.r_[tuple(self.slices[name] for name in last.moving)]

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        first, *others = (part for part in self.module.modules() if list(part.parameters(recurse=False)))
        if others or not (self.linear and isinstance(first, nn.Linear) and first.in_features == len(features)):
            return None
        masks = [
            np.tile(features, first.out_features) if p.ndim == 2 else np.zeros(len(p), bool)
            for p in self.parameters.values()
        ]
        return np.concatenate(masks)

    def training_loss(self, target: Target, y: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        if callable(self.loss):
            return TrainingLoss(self._derivatives, weights, self.weight_decay)
        names = _SQUARED_ERROR if isinstance(target, Number) else _CROSS_ENTROPY
        check_choice("loss", self.loss or names[0], names)
        halved = isinstance(target, Number)  # the target's loss is half of torch's squared error
        return TrainingLoss(partial(loss_derivatives, target), weights, self.weight_decay / (1 + halved))

    @torch.enable_grad()
    def _derivatives(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate the user's loss, a function of the module's output and the labels."""
        loss = copy.deepcopy(self.loss).cpu().float() if isinstance(self.loss, nn.Module) else self.loss
        z = torch.tensor(scores, dtype=torch.float32, requires_grad=True)
        labels = torch.tensor(y, dtype=torch.float32 if self.width == 1 else torch.long)
        output = self.calling.as_output(z, self.width)
        value = loss(output[:, None] if self.width == 1 and _takes_column(loss, output, labels) else output, labels)
        summed = value.ndim or getattr(loss, "reduction", "mean") == "sum"
        (first,) = torch.autograd.grad(value.sum() if summed else value * len(y), z, create_graph=True)
        rows = [
            torch.autograd.grad(total, z, retain_graph=True, materialize_grads=True)[0]
            if first.requires_grad
            else 0 * z
            for total in first.sum(dim=0)
        ]
        values, vectors = np.linalg.eigh(on_host(torch.stack(rows, dim=1)))  # only the convex part is kept
        return on_host(first), vectors * values.clip(min=0)[:, None] @ vectors.swapaxes(1, 2)

    def native(self) -> nn.Module:
        module = copy_of(self.module)
        for name, parameter in module.named_parameters():
            if name in self.parameters:
                parameter.detach().copy_(self.parameters[name])
        return module.to(self.home)

    def describe(self) -> str:
        return f"{type(self.module).__name__} (torch)"

    def write(self, path: Path) -> Any:
        reloaded = copy_of(self.module)
        if path.suffix in (".pt", ".pth"):
            torch.save(self.native().cpu().state_dict(), path)
            reloaded.load_state_dict(torch.load(path, weights_only=True))
        else:
            safetensors.torch.save_model(self.native().cpu(), str(path))
            safetensors.torch.load_model(reloaded, path)
        return reloaded

    def to_onnx(self, graph: Any, features: str, reader: Any) -> str:
        require("onnxscript", "onnx")
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        options: Any = {"input_names": ["x"], "dynamic_shapes": ({0: "rows"},), "opset_version": graph.OPSETS[""]}
        module = _Scores(self.native().cpu().float(), self.calling).eval()
        try:
            with warnings.catch_warnings(action="ignore"):
                program = torch.onnx.export(
                    module, (torch.zeros(3, *reader.shape),), dynamo=True, verbose=False, **options
                )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(f"torch cannot convert this module to ONNX: {error.__cause__ or error}") from error
        assert program is not None
        return graph.double(graph.include(program.model_proto, {"x": graph.single(features)}))

    @property
    def users_object(self) -> Any:
        return self.module

    def record(self) -> dict[str, Any]:
        calling = self.calling
        return module_record(self.module if self.change is None else self.native()) | {
            "output": calling.output,
            "output_index": calling.output_index,
            "whole_numbers": calling.whole_numbers,
            "moving": self.moving,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], supplied: Any) -> "Network":
        calling = Calling(record["output"], record["output_index"], record["whole_numbers"])
        return cls(module_from(record, supplied), calling, record["moving"])


def _takes_column(loss: Any, output: torch.Tensor, labels: torch.Tensor) -> bool:
    """Whether the loss expects a column, as one output unit gives. A wrong shape fails, or pairs rows with others."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = loss(output[:2], labels[:2])
            alone = loss(output[:1], labels[:1]).sum() + loss(output[1:2], labels[1:2]).sum()
    except (IndexError, ValueError):
        return True
    return not any(torch.isclose(value.sum() * rows, alone, rtol=1e-4) for rows in (1, 2))


class _Scores(nn.Module):
    def __init__(self, module: nn.Module, calling: Calling) -> None:
        super().__init__()
        self.module, self.calling = module, calling

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.calling.scores(self.module, x.long() if self.calling.whole_numbers else x)
