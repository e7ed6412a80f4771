"""A `transformers.pipeline`, as the model and the tokenizer that it serves."""

import copy
from dataclasses import replace

from fairfront.core.types import UserModel
from fairfront.errors import InputError, listing
from fairfront.models.adapt import NetworkOptions, bare_transformer, is_served_pipeline
from fairfront.models.head_names import output_names
from fairfront.optional import is_hugging_face, is_instance

_HARMLESS_SETTINGS = {"truncation", "padding", "max_length"}
"""The tokenizer's settings that we can follow. Padding is checked to leave the scores as they are."""


def softmax_names(model: UserModel) -> list[str]:
    """The classes in the `id2label` of a Hugging Face model or pipeline. Heads are no classes, and others have none."""
    module = model.model if is_served_pipeline(model) else bare_transformer(model)
    if not is_hugging_face(module) or module.config.num_labels < 2:
        return []
    if module.config.problem_type not in (None, "single_label_classification"):
        return []
    return output_names(module)


def unpacked(model: UserModel, options: NetworkOptions) -> tuple[UserModel, NetworkOptions]:
    """A pipeline's module, and the options with its tokenizer. Any other model keeps its options."""
    if not is_served_pipeline(model):
        return bare_transformer(model), options
    if not is_instance(model, "transformers", "TextClassificationPipeline"):
        raise InputError(
            f"A {type(model).__name__} is no text classifier. Pass a function from X to its probabilities."
        )
    if options.tokenizer is not None:
        raise InputError("A pipeline has its own tokenizer. Leave tokenizer= out.")
    settings = model._preprocess_params
    if others := settings.keys() - _HARMLESS_SETTINGS:
        raise InputError(
            f"The pipeline tokenises with {listing(others)}, which a repaired one would not. Pass a function from the "
            "texts to its probabilities."
        )
    _check_activation(model)
    tokenizer = copy.deepcopy(model.tokenizer)
    tokenizer.model_max_length = settings.get("max_length") or tokenizer.model_max_length
    return bare_transformer(model.model), replace(options, tokenizer=tokenizer)


def _check_activation(pipeline: UserModel) -> None:
    """The outputs are read as the configuration says, so the pipeline must not read them otherwise."""
    config = pipeline.model.config
    applied = getattr(pipeline._postprocess_params.get("function_to_apply"), "value", "none")
    has_heads = config.problem_type == "multi_label_classification" or config.num_labels == 1
    usual = "none" if config.problem_type == "regression" else "sigmoid" if has_heads else "softmax"
    if applied not in ("none", usual):
        raise InputError(
            f"The pipeline applies a {applied}, and its model's configuration says {usual}. Set config.problem_type "
            "to agree with it, or leave function_to_apply out."
        )
