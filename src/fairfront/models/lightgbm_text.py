"""Reading and editing LightGBM's text format: a header, one block for each tree, and the training parameters."""

import re
from weakref import WeakKeyDictionary

import lightgbm
import numpy as np

from fairfront.core.cutoffs import rounded_up

_END_OF_TREES = "end of trees"


_TEXTS: WeakKeyDictionary[lightgbm.Booster, str] = WeakKeyDictionary()
"""What each booster was read from. LightGBM takes milliseconds to write it again."""


def from_text(text: str) -> lightgbm.Booster:
    booster = lightgbm.Booster(model_str=text)
    _TEXTS[booster] = text
    return booster


def text_of(booster: lightgbm.Booster) -> str:
    return _TEXTS.get(booster) or booster.model_to_string()


def header_field(text: str, key: str) -> str:
    """A field that comes before the trees, or an empty string."""
    header = text[: text.find("\nTree=")]
    found = re.search(rf"^{key}=(.*)$", header, re.MULTILINE)
    return found[1] if found else ""


def parameter(text: str, key: str) -> str:
    """A training parameter, or an empty string. Before LightGBM 4.7, a booster read from text has them only there."""
    footer = text[text.rfind(_END_OF_TREES) :]
    found = re.search(rf"^\[{key}: (.*)\]$", footer, re.MULTILINE)
    return found[1] if found else ""


def tree_texts(text: str) -> list[str]:
    """Each tree's block, without its number."""
    up_to_last_tree = text.partition(f"\n{_END_OF_TREES}")[0] + "\n"
    return re.split(r"^Tree=\d+\n", up_to_last_tree, flags=re.MULTILINE)[1:]


def with_tree_texts(text: str, trees: list[str]) -> str:
    """The model text with these trees in place of its own."""
    header = text.partition("\nTree=")[0] + "\n"
    # Without `tree_sizes`, LightGBM reads the trees in turn.
    header = re.sub(r"^tree_sizes=.*\n", "", header, flags=re.MULTILINE)
    body = "".join(f"Tree={number}\n{tree}" for number, tree in enumerate(trees))
    footer = text.partition(f"\n{_END_OF_TREES}")[2]
    return header + body + _END_OF_TREES + footer


def with_rounded_ranges(text: str) -> str:
    """The header gives each feature's least and greatest value, which are single persons'. No prediction reads them."""

    def rounded(found: re.Match[str]) -> str:
        low, high = map(float, found.groups())
        return f"[{-rounded_up(-low, digits=1):g}:{rounded_up(high, digits=1):g}]"

    ranges = header_field(text, "feature_infos")
    return text.replace(f"feature_infos={ranges}", "feature_infos=" + re.sub(r"\[(\S+):(\S+)\]", rounded, ranges), 1)


def numbers(tree: str, key: str) -> np.ndarray:
    """A field of a tree, which has a number for each of its splits or leaves."""
    found = re.search(rf"^{key}=(.*)$", tree, re.MULTILINE)
    return np.array(found[1].split() if found else [], dtype=float)


def with_numbers(tree: str, key: str, values: np.ndarray) -> str:
    line = f"{key}={' '.join(map(repr, values.tolist()))}"
    return re.sub(rf"^{key}=.*$", line, tree, count=1, flags=re.MULTILINE)


def with_leaf_values(tree: str, values: np.ndarray) -> str:
    """The tree with these leaves. Its inner nodes get zeros, as nothing reads their values."""
    tree = with_numbers(tree, "leaf_value", values)
    return with_numbers(tree, "internal_value", np.zeros(len(values) - 1))
