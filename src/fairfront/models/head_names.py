"""The names of a module's outputs, and which head each column of a table of labels is for."""

from fairfront.core.class_labels import are_placeholders
from fairfront.core.types import UserModel
from fairfront.data.heads import HeadChoice
from fairfront.errors import InputError, listing


def output_names(module: UserModel) -> list[str]:
    """Those in a Hugging Face model's `id2label`, in the order of its outputs. Other modules have none."""
    names = getattr(getattr(module, "config", None), "id2label", None) or {}
    return [str(names[place]) for place in sorted(names)]


def named_heads(stated: tuple[str, ...], choice: HeadChoice) -> tuple[tuple[str, ...], int | tuple[int, ...]]:
    """Every head's name, and the positions of those that decide. Heads that have no names take the columns' order."""
    names = choice.columns if are_placeholders(stated) and not set(choice.columns) <= set(stated) else stated
    if unknown := [name for name in choice.deciding if name not in names]:
        raise InputError(
            f"The model has no head {listing(unknown)}. Name the columns of y after its heads, which are "
            f"{listing(names, most=20)}."
        )
    places = tuple(names.index(name) for name in choice.deciding)
    return names, places if len(places) > 1 else places[0]


def check_head_count(heads: int, names: tuple[str, ...]) -> None:
    if heads != len(names):
        raise InputError(
            f"y has {len(names)} columns, and the module does not return one tensor with a column for each. Pass a "
            "column for every head, in their order; or one column of labels, and its head as output_index=."
        )
