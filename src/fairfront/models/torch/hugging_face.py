"""What Hugging Face's models state of themselves."""

import torch
from torch import nn

from fairfront.core.target import Binary, Target
from fairfront.core.types import UserModel
from fairfront.errors import InputError, check_choice, listing
from fairfront.models.head_names import output_names
from fairfront.models.torch.calling import OutputIndex
from fairfront.models.torch.devices import is_half
from fairfront.optional import is_hugging_face

MULTI_LABEL = "multi_label_classification"


def has_eager_attention(module: UserModel) -> bool:
    """The default kernel rounds otherwise, which in half precision decides some rows otherwise."""
    return is_hugging_face(module) and module.config._attn_implementation == "eager"


def use_eager_attention(module: UserModel) -> None:
    if is_hugging_face(module):
        module.set_attn_implementation("eager")


def rounded_buffers(module: nn.Module) -> dict[str, torch.Tensor]:
    """Those in half precision that are not saved with the weights, such as a cast Llama's rotary frequencies."""
    saved = module.state_dict().keys()
    return {name: values for name, values in module.named_buffers() if name not in saved and is_half(values.dtype)}


def sigmoid_heads(module: UserModel) -> tuple[str, ...]:
    """The names of the heads, in their order, if the configuration says that each is a sigmoid."""
    if not is_hugging_face(module) or module.config.problem_type != MULTI_LABEL:
        return ()
    return tuple(output_names(module))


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
        names = listing(output_names(module), most=20)
        raise InputError(
            f"The model's outputs are one softmax over {names}, so they can be neither picked nor merged. Pass y as "
            "one column of those classes, without head=, output_index= or a list in pos_label=. To flag some classes "
            "against the rest, pass a function from the rows to the sum of their probabilities. If each output is a "
            f"sigmoid head, set config.problem_type to {MULTI_LABEL!r}."
        )
    return None
