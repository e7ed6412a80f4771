"""The folder that `transformers.pipeline` serves. It is run before it is kept."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from fairfront.core.decision import Threshold
from fairfront.core.types import Json, UserModel
from fairfront.data.text import Tokens, texts_of
from fairfront.errors import InputError
from fairfront.models.checks import disagreement
from fairfront.models.decision_rule import decision_record
from fairfront.models.head_names import output_names
from fairfront.models.predictor import Predictor
from fairfront.models.torch.devices import has_half_precision
from fairfront.models.torch.hugging_face import has_eager_attention, rounded_buffers
from fairfront.models.torch.peft_adapters import has_adapter, merged
from fairfront.optional import is_hugging_face, require

DECISION_FILE = "decision.json"
_HIGHEST_CUT = 9.0
"""In log-odds. A float32 probability holds these to 0.0005, about as far as another batch size moves them."""
_CUT_IT_YOURSELF = "Save it with point.model.save_pretrained, and cut its probability at point.threshold."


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
    if not has_adapter(module):
        return module
    return merged(module, "Save the adapter with point.model.save_pretrained, or repair model.float().")


def _served_decision(predictor: Predictor, module: UserModel) -> Json:
    assert isinstance(predictor.reader, Tokens)
    labels = output_names(module)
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
    if predictor.target.has_decisions and serve.model.config.problem_type == "regression":
        raise InputError(
            'config.problem_type is "regression", so a pipeline would serve logits in place of probabilities. Set it '
            "to None before the repair."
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
    if has_half_precision(module):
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
