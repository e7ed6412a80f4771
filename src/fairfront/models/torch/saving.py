"""Torch modules as records. Weights are always saved; an architecture only if it is a standard one."""

import json
from typing import Any

import safetensors.torch
import torch
from torch import nn

from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import require_supplied
from fairfront.models.torch.defaults import TextClassifier
from fairfront.models.torch.devices import pick_device
from fairfront.models.torch.module import copy_of
from fairfront.optional import is_instance, require

# Standard layers, and the attributes that are their constructors' arguments.
_LAYERS = {
    "Linear": ["in_features", "out_features", "bias"],
    "BatchNorm1d": ["num_features", "eps", "momentum", "affine", "track_running_stats"],
    "LayerNorm": ["normalized_shape", "eps", "elementwise_affine", "bias"],
    "Dropout": ["p"],
    "Flatten": ["start_dim", "end_dim"],
    "GELU": ["approximate"],
    "LeakyReLU": ["negative_slope"],
    "ELU": ["alpha"],
    "Softmax": ["dim"],
    "LogSoftmax": ["dim"],
    **{name: [] for name in ("ReLU", "SiLU", "Tanh", "Sigmoid", "Identity")},
}


class _OwnClass(Exception):
    """The module holds code of the user's."""


def module_record(module: nn.Module) -> dict[str, Any]:
    try:
        architecture = _architecture(module)
        with torch.device("meta"):
            if repr(_module(*architecture)) != repr(module):  # a standard class whose parts were replaced
                raise _OwnClass
    except _OwnClass:
        architecture = None
    state = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    weights = File(safetensors.torch.save(state), ".safetensors")
    return {"class": type(module).__name__, "architecture": architecture, "file": weights}


def module_from(record: dict[str, Any], supplied: Any) -> nn.Module:
    name = record["class"]
    if record["architecture"] is not None:
        with torch.random.fork_rng(devices=[]):
            module = _module(*record["architecture"])
    else:
        supplied = require_supplied(supplied, f"your own torch class, {name}")
        supplied = supplied() if isinstance(supplied, type) else supplied
        if not isinstance(supplied, nn.Module):
            raise InputError(f"The model supplied is a {type(supplied).__name__}, not a torch {name}.")
        module = copy_of(supplied)
    try:
        _fill(module, safetensors.torch.load(record["file"].data))
    except RuntimeError as error:
        raise InputError(
            f"The saved weights are those of a {name}, and do not fit the model supplied: {error}"
        ) from error
    return module.to(pick_device(None)).eval()


def _fill(module: nn.Module, state: dict[str, Any]) -> None:
    """In place, so that tied weights stay tied, and in the precision that was saved."""
    for name, tensor in module.state_dict(keep_vars=True).items():
        if name in state and tensor.dtype != state[name].dtype:
            tensor.data = tensor.data.to(state[name].dtype)
    module.load_state_dict(state)


def _architecture(module: nn.Module) -> list[Any]:
    kind, name = type(module), type(module).__name__
    if module._forward_hooks or module._forward_pre_hooks:
        raise _OwnClass
    tied = len(list(module.parameters())) < len(list(module.named_parameters(remove_duplicate=False)))
    if kind is nn.Sequential and not tied:
        return [name, {key: _architecture(part) for key, part in module._modules.items() if part is not None}]
    if kind is TextClassifier:
        return [name, [*_architecture(module.get_submodule("encoder")), len(module.get_parameter("head.2.bias"))]]
    if name in _LAYERS and kind is getattr(nn, name):
        return [
            name,
            {key: module.bias is not None if key == "bias" else getattr(module, key) for key in _LAYERS[name]},
        ]
    if is_instance(module, "transformers", "PreTrainedModel") and kind.__module__.startswith("transformers.models."):
        config = json.loads(module.config.to_json_string(use_diff=False))  # type: ignore[union-attr,operator]
        return ["transformers", {"class": name, "config": {k: v for k, v in config.items() if not k.startswith("_")}}]
    raise _OwnClass


def _module(name: str, arguments: Any) -> nn.Module:
    if name == "Sequential":
        stack = nn.Sequential()
        for key, part in arguments.items():
            stack.add_module(key, _module(*part))
        return stack
    if name == "TextClassifier":
        return TextClassifier(_module(*arguments[:2]), *arguments[2:])
    if name == "transformers":
        library = require("transformers", "text")
        kind = getattr(library, arguments["class"])
        if not issubclass(kind, library.PreTrainedModel):
            raise ValueError(f"{arguments['class']!r} is not a model class")
        # These keys can name code to fetch, which a saved front must never do.
        config = {
            k: v
            for k, v in arguments["config"].items()
            if not (k.startswith("_") or "implementation" in k or k == "auto_map")
        }
        return kind(kind.config_class.from_dict(config))
    return getattr(nn, name)(**{key: arguments[key] for key in _LAYERS[name]})
