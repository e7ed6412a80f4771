"""PEFT adapters, such as LoRA: saving all that a repair moved, and merging one into the weights under it."""

import copy

from torch import nn

from fairfront.core.types import UserModel
from fairfront.errors import InputError
from fairfront.models.torch.devices import has_half_precision
from fairfront.optional import is_instance, require

_REPAIR_INSIDE = "Repair only the layers that its adapter saves, or repair model.float()."


def has_adapter(module: UserModel) -> bool:
    return is_instance(module, "peft", "PeftModel") or _has_injected_adapter(module)


def saving_whole(module: UserModel, moved_layers: set[str]) -> nn.Module:
    """The module, in a form whose `save_pretrained` writes every weight that moved.

    A PEFT model saves its adapter alone. Plain layers that moved are made part of that. If the weights under the
    adapter moved too, it is merged into them.
    """
    if _has_injected_adapter(module):
        (adapter, *_) = module.active_adapters()
        stays_inside = all(adapter in name.split(".") for name in moved_layers)
        return module if stays_inside else merged(module, _REPAIR_INSIDE)
    if not is_instance(module, "peft", "PeftModel"):
        return module
    peft = require("peft", "text")
    config = module.active_peft_config
    outside = [name for name in moved_layers if module.active_adapter not in name.split(".")]
    if not outside:
        return module
    names = [name.removeprefix("base_model.model.") for name in outside]
    is_head = len(outside) == 1 and type(module.get_submodule(outside[0])) is nn.Linear
    if not is_head or "base_layer" in outside[0] or config.modules_to_save:
        return merged(module, _REPAIR_INSIDE)

    adapter = module.active_adapter
    weights = {name: value for name, value in module.state_dict().items() if adapter in name.split(".")}
    config = copy.deepcopy(config)
    config.modules_to_save = names
    widened = peft.get_peft_model(module.unload(), config, adapter)
    widened.load_state_dict(weights, strict=False)
    return widened.eval()


def merged(module: UserModel, way_out: str) -> nn.Module:
    """A PEFT model with its adapter added to the weights under it."""
    if has_half_precision(module):
        raise InputError(
            f"In half precision, merging the adapter would round it, and decide some rows otherwise. {way_out}"
        )
    if not _has_injected_adapter(module):
        return module.merge_and_unload()

    peft = require("peft", "text")
    for name, layer in list(module.named_modules()):
        if isinstance(layer, peft.tuners.tuners_utils.BaseTunerLayer):
            layer.merge()
            module.set_submodule(name, layer.get_base_layer())
        elif isinstance(layer, peft.utils.ModulesToSaveWrapper):
            (adapter,) = layer.active_adapters
            module.set_submodule(name, layer.modules_to_save[adapter])
    module._hf_peft_config_loaded = False
    module._weight_conversions = None  # or it would be saved under the names that the adapter's file had
    del module.peft_config
    return module


def _has_injected_adapter(module: UserModel) -> bool:
    """`AutoModel` opens an adapter's folder as the base model's class, whose `save_pretrained` writes the adapter."""
    return is_instance(module, "transformers", "PreTrainedModel") and bool(module._hf_peft_config_loaded)
