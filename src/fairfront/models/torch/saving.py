"""Torch modules as records. Weights are always saved; an architecture only if it is a standard one."""

import json
from typing import Any, TypeAlias

import safetensors.torch
import torch
from torch import nn

from fairfront.core.types import Json, UserModel
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import require_supplied
from fairfront.models.torch.defaults import TextClassifier
from fairfront.models.torch.devices import pick_device
from fairfront.models.torch.hugging_face import has_eager_attention, rounded_buffers, use_eager_attention
from fairfront.models.torch.module import copy_of
from fairfront.optional import is_instance, require

Architecture: TypeAlias = list[Any]
"""As it is saved: the name of a kind of module, and then what builds one."""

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
    "ReLU": [],
    "SiLU": [],
    "Tanh": [],
    "Sigmoid": [],
    "Identity": [],
}
"""Standard layers, and the attributes that are their constructors' arguments."""


class _NotStandard(Exception):
    """The module holds code of the user's."""


def module_record(module: nn.Module) -> Json:
    record: Json = {
        "class": type(module).__name__,
        "architecture": _standard_architecture(module),
        "file": _file_of(module.state_dict()),
    }
    if buffers := rounded_buffers(module):
        record["rounded_buffers"] = _file_of(buffers)
    if has_eager_attention(module):
        record["eager_attention"] = True
    return record


def _file_of(tensors: dict[str, torch.Tensor]) -> File:
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return File(safetensors.torch.save(own), ".safetensors")


def module_from(record: Json, supplied: UserModel) -> nn.Module:
    """The saved module. `supplied` is the user's class or an instance of it, if the architecture is their own."""
    name = record["class"]
    if record["architecture"] is not None:
        with torch.random.fork_rng(devices=[]):  # building it must not disturb the user's random numbers
            module = _built(record["architecture"])
    else:
        supplied = require_supplied(supplied, f"your own torch class, {name}, with any adapter that it had")
        if isinstance(supplied, type):
            supplied = supplied()
        if not isinstance(supplied, nn.Module):
            raise InputError(f"The model supplied is a {type(supplied).__name__}, not a torch {name}.")
        module = copy_of(supplied)
    try:
        _load_state(module, safetensors.torch.load(record["file"].data))
        if "rounded_buffers" in record:
            for buffer, values in safetensors.torch.load(record["rounded_buffers"].data).items():
                module.get_buffer(buffer).data = values
    except (RuntimeError, AttributeError) as error:
        raise InputError(
            f"The saved weights are those of a {name}, and do not fit the model supplied: {error}"
        ) from error
    if record.get("eager_attention"):
        use_eager_attention(module)
    return module.to(pick_device(None)).eval()


def _load_state(module: nn.Module, state: dict[str, torch.Tensor]) -> None:
    """Load the weights in place, so that tied ones stay tied, and in the precision that was saved."""
    for name, tensor in module.state_dict(keep_vars=True).items():
        if name in state and tensor.dtype != state[name].dtype:
            tensor.data = tensor.data.to(state[name].dtype)
    module.load_state_dict(state)


def _standard_architecture(module: nn.Module) -> Architecture | None:
    """The architecture, if it builds the same module again. A standard class may have had its parts replaced."""
    try:
        architecture = _architecture(module)
    except _NotStandard:
        return None
    with torch.device("meta"):
        rebuilt = _built(architecture)
    return architecture if repr(rebuilt) == repr(module) else None


def _architecture(module: nn.Module) -> Architecture:
    if module._forward_hooks or module._forward_pre_hooks:
        raise _NotStandard
    kind = type(module)
    name = kind.__name__
    has_tied_weights = len(list(module.parameters())) < len(list(module.named_parameters(remove_duplicate=False)))
    if kind is nn.Sequential and not has_tied_weights:
        return [name, {key: _architecture(part) for key, part in module._modules.items() if part is not None}]
    if kind is TextClassifier:
        encoder = _architecture(module.get_submodule("encoder"))
        outputs = len(module.get_parameter("head.2.bias"))
        return [name, [*encoder, outputs]]
    if name in _LAYERS and kind is getattr(nn, name):
        arguments = {key: getattr(module, key) for key in _LAYERS[name]}
        if "bias" in arguments:
            arguments["bias"] = arguments["bias"] is not None
        return [name, arguments]
    if is_instance(module, "transformers", "PreTrainedModel") and kind.__module__.startswith("transformers.models."):
        return ["transformers", {"class": name, "config": _public_config(module)}]
    raise _NotStandard


def _public_config(transformer: UserModel) -> Json:
    config = json.loads(transformer.config.to_json_string(use_diff=False))
    return {key: value for key, value in config.items() if not key.startswith("_")}


def _built(architecture: Architecture) -> nn.Module:
    name, arguments = architecture
    if name == "Sequential":
        stack = nn.Sequential()
        for key, part in arguments.items():
            stack.add_module(key, _built(part))
        return stack
    if name == "TextClassifier":
        encoder = _built(arguments[:2])
        outputs = arguments[2] if len(arguments) > 2 else 1  # older fronts had one output, and do not say so
        return TextClassifier(encoder, outputs)
    if name == "transformers":
        return _built_transformer(arguments["class"], arguments["config"])
    settings = {key: arguments[key] for key in _LAYERS[name]}
    return getattr(nn, name)(**settings)


def _built_transformer(class_name: str, config: Json) -> nn.Module:
    transformers = require("transformers", "text")
    kind = getattr(transformers, class_name)
    if not issubclass(kind, transformers.PreTrainedModel):
        raise ValueError(f"{class_name!r} is not a model class")
    safe_config = {key: value for key, value in config.items() if not _may_name_code(key)}
    return kind(kind.config_class.from_dict(safe_config))


def _may_name_code(key: str) -> bool:
    """Whether a key of a configuration can name code to fetch, which a saved front must never do."""
    return key.startswith("_") or "implementation" in key or key == "auto_map"
