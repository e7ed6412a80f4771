"""What Hugging Face's models state of themselves, and the forms in which they are handed back and exported."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from fairfront.core.decision import Threshold
from fairfront.core.target import Binary, Target
from fairfront.core.types import Json, UserModel
from fairfront.data.text import Tokens, texts_of
from fairfront.errors import InputError, check_choice, listing
from fairfront.models.checks import disagreement
from fairfront.models.decision_rule import decision_record
from fairfront.models.predictor import Predictor
from fairfront.models.torch.calling import OutputIndex
from fairfront.optional import is_instance, require

DECISION_FILE = "decision.json"
_HIGHEST_CUT = 9.0
"""In log-odds. A float32 probability holds these to 0.0005, about as far as another batch size moves them."""
_MULTI_LABEL = "multi_label_classification"
_REPAIR_INSIDE = "Repair only the layers that its adapter saves, or repair model.float()."
_CUT_IT_YOURSELF = "Save it with point.model.save_pretrained, and cut its probability at point.threshold."


def is_hugging_face(module: nn.Module) -> bool:
    return is_instance(module, "transformers", "PreTrainedModel") or is_instance(module, "peft", "PeftModel")


def has_eager_attention(module: UserModel) -> bool:
    """The default kernel rounds otherwise, which in half precision decides some rows otherwise."""
    return is_hugging_face(module) and module.config._attn_implementation == "eager"


def use_eager_attention(module: UserModel) -> None:
    if is_hugging_face(module):
        module.set_attn_implementation("eager")


def rounded_buffers(module: nn.Module) -> dict[str, torch.Tensor]:
    """Those in half precision that are not saved with the weights, such as a cast Llama's rotary frequencies."""
    saved = module.state_dict().keys()
    return {
        name: values
        for name, values in module.named_buffers()
        if name not in saved and values.dtype in (torch.float16, torch.bfloat16)
    }


def sigmoid_heads(module: UserModel) -> tuple[str, ...]:
    """The names of the heads, in their order, if the configuration says that each is a sigmoid."""
    if not is_hugging_face(module) or module.config.problem_type != _MULTI_LABEL:
        return ()
    return tuple(str(module.config.id2label[place]) for place in range(module.config.num_labels))


def checked_head(module: UserModel, output_index: OutputIndex, target: Target) -> OutputIndex:
    """The head that `output_index` names. A reading of the outputs that the configuration contradicts is refused."""
    if not is_hugging_face(module) or module.config.num_labels < 2 or module.config.problem_type == "regression":
        return output_index
    if heads := sigmoid_heads(module):
        if output_index is None:
            raise InputError(
                f"The model has a sigmoid head for each of {listing(heads, most=20)}. Pick one with output_index=, or "
                "pass a table of labels and head=."
            )
        if isinstance(output_index, str):
            check_choice("head", output_index, heads)
            return heads.index(output_index)
        return output_index
    if output_index is not None or (isinstance(target, Binary) and module.config.num_labels > 2):
        names = listing(map(str, module.config.id2label.values()), most=20)
        raise InputError(
            f"The model's outputs are one softmax over {names}, so they can be neither picked nor merged. Pass y as "
            "one column of those classes, without head=, output_index= or a list in pos_label=. If each is a sigmoid "
            f"head, set config.problem_type to {_MULTI_LABEL!r}."
        )
    return None


def saving_whole(module: UserModel, moved_layers: set[str]) -> nn.Module:
    """The module, in a form whose `save_pretrained` writes every weight that moved.

    A PEFT model saves its adapter alone. Plain layers that moved are made part of that. If the weights under the
    adapter moved too, it is merged into them.
    """
    if _has_injected_adapter(module):
        (adapter, *_) = module.active_adapters()
        stays_inside = all(adapter in name.split(".") for name in moved_layers)
        return module if stays_inside else _merged(module, _REPAIR_INSIDE)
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
        return _merged(module, _REPAIR_INSIDE)

    adapter = module.active_adapter
    weights = {name: value for name, value in module.state_dict().items() if adapter in name.split(".")}
    config = copy.deepcopy(config)
    config.modules_to_save = names
    widened = peft.get_peft_model(module.unload(), config, adapter)
    widened.load_state_dict(weights, strict=False)
    return widened.eval()


def write_folder(predictor: Predictor, folder: Path) -> None:
    """Write what `transformers.pipeline` loads, and check it by running that."""
    module = _servable(predictor, predictor.folded.native())
    decision = _served_decision(predictor, module)
    shift = 0.0
    if isinstance(predictor.decision, Threshold) and not predictor.base.scored_heads and module.config.num_labels == 2:
        shift = _move_cut_to_half(module, predictor.decision.cut)
    if shift:
        decision |= {"cut": 0.5, "logit_cut": 0.0, "log_odds_shift": shift}
    serve = _written(module, predictor, decision, folder)
    _check_served(serve, predictor, decision["scored_labels"], shift)


def write_folder_of_heads(module: nn.Module, predictors: Mapping[str, Predictor], folder: Path) -> None:
    """As `write_folder`, for a module that holds the correction of each of these heads."""
    first, *_ = predictors.values()
    module = _servable(first, module)
    decisions = {name: _served_decision(predictor, module) for name, predictor in predictors.items()}
    serve = _written(module, first, {"heads": decisions}, folder)
    for name, predictor in predictors.items():
        _check_served(serve, predictor, decisions[name]["scored_labels"], shift=0.0)


def _servable(predictor: Predictor, module: UserModel) -> UserModel:
    if not isinstance(predictor.reader, Tokens) or not is_hugging_face(module):
        raise InputError(
            "Only a Hugging Face model with its tokenizer is exported as a folder. Save any other's model with torch."
        )
    module = module.cpu()
    if not (is_instance(module, "peft", "PeftModel") or _has_injected_adapter(module)):
        return module
    return _merged(module, "Save the adapter with point.model.save_pretrained, or repair model.float().")


def _merged(module: UserModel, way_out: str) -> nn.Module:
    """A PEFT model with its adapter added to the weights under it."""
    if _has_half_precision(module):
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


def _has_half_precision(module: nn.Module) -> bool:
    return any(each.dtype.itemsize < torch.float32.itemsize for each in module.parameters())


def _served_decision(predictor: Predictor, module: UserModel) -> Json:
    assert isinstance(predictor.reader, Tokens)
    labels = [module.config.id2label[place] for place in range(module.config.num_labels)]
    scored = [labels[place] for place in predictor.base.scored_heads] or labels[-predictor.target.outputs :]
    serving = {"scored_labels": scored, "max_length": predictor.reader.max_length, "call_with": {"truncation": True}}
    return decision_record(predictor) | serving


def _written(module: UserModel, predictor: Predictor, decision: Json, folder: Path) -> UserModel:
    """Write the folder, and return the pipeline that serves it."""
    reader = predictor.reader
    assert isinstance(reader, Tokens)
    tokenizer = copy.deepcopy(reader.tokenizer)
    tokenizer.model_max_length = reader.max_length or tokenizer.model_max_length
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / DECISION_FILE).write_text(json.dumps(decision, indent=1), encoding="utf-8")
    if has_eager_attention(module):
        config = json.loads((folder / "config.json").read_text(encoding="utf-8")) | {"attn_implementation": "eager"}
        (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")

    serve = require("transformers", "text").pipeline("text-classification", str(folder), device="cpu")
    if rounded_buffers(module).keys() != rounded_buffers(serve.model).keys():
        raise InputError(
            "Casting the model to half precision rounded buffers that a folder does not hold, so a pipeline would "
            "decide some rows otherwise. Repair it as from_pretrained(..., dtype=...) loads it, or serve a saved front."
        )
    return serve


def _check_served(serve: UserModel, predictor: Predictor, scored: list[str], shift: float) -> None:
    assert isinstance(predictor.reader, Tokens)
    if isinstance(predictor.decision, Threshold) and predictor.decision.cut + shift > _HIGHEST_CUT:
        raise InputError(
            "The threshold is so near 1 that a pipeline's float32 scores cannot tell the rows on its two sides apart. "
            "Export the weights as .safetensors, and compare the logits with that file's logit_cut."
        )
    activation = None if predictor.target.has_decisions else "none"
    for X, scores in predictor.trials():
        texts = texts_of(X, predictor.reader.column)
        has_tokens = np.array(list(map(bool, serve.tokenizer(texts.tolist(), truncation=True)["input_ids"])))
        if not has_tokens.any():  # a pipeline cannot score a text that has none
            continue
        texts, scores = texts[has_tokens], scores[has_tokens]
        answers = serve(texts.tolist(), top_k=None, truncation=True, function_to_apply=activation)
        served = pd.DataFrame([{each["label"]: each["score"] for each in row} for row in answers])[scored]
        if predictor.base.scored_heads:
            served = served.max(axis=1).to_frame()
        if fault := disagreement(predictor, scores + shift, served):
            raise InputError(f"Run by transformers.pipeline, the folder {fault} than its point, so it is not written.")


@torch.no_grad()
def _move_cut_to_half(module: nn.Module, cut: float) -> float:
    """Move the last bias so that the pipeline's top label is the decision. Return how far the log-odds moved."""
    if np.isclose(cut, 0, atol=1e-6):
        return 0.0
    if _has_half_precision(module):
        raise InputError(
            "In half precision, the last bias would round the threshold, so a pipeline's top label would not be the "
            f"certified decision. {_CUT_IT_YOURSELF} Or repair model.float()."
        )
    head = [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]
    norms = [layer for layer in module.modules() if isinstance(layer, nn.LayerNorm) and layer.bias is not None]
    if head.bias is not None:
        head.bias[1] -= cut
    elif norms:  # a decoder's head has no bias, and reads the last normalisation, which has
        towards_second = head.weight[1] - head.weight[0]
        norms[-1].bias -= cut * towards_second / (towards_second @ towards_second)
    else:
        raise InputError(
            "The model has no last bias to hold the threshold, so a pipeline's top label would not be the certified "
            f"decision. {_CUT_IT_YOURSELF}"
        )
    return -cut
