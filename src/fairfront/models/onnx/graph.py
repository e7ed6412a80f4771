"""A small builder of ONNX graphs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from fairfront.core.types import Label
from fairfront.models.trees import Node, Tree

Attribute: TypeAlias = Any
"""An attribute of an ONNX operator: a number, a text, a tensor, or a list of them."""

FLOAT = TensorProto.FLOAT
DOUBLE = TensorProto.DOUBLE
INT = TensorProto.INT64
STRING = TensorProto.STRING
ML = "ai.onnx.ml"

_IR_VERSION = 10
"""The first that has the operator `TreeEnsemble`."""

# The modes of a `TreeEnsemble`'s splits.
_AT_MOST = 0
_BELOW = 1
_AMONG = 6

_ZERO_TREE = Node(0, 0.0, inclusive=True, categories=None, missing_left=True, left=0.0, right=0.0)
"""A `TreeEnsemble` needs at least one split."""


Markers = Mapping[str, Sequence[float | str]]
"""For each input, the values that stand for a gap."""


class Graph:
    """Values are known by name. Anything else passed to `op` becomes a constant."""

    OPSETS: ClassVar[dict[str, int]] = {"": 18, ML: 5}

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, kind: int, *shape: int) -> str:
        """Declare an input. `shape` is that of one row."""
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return name

    def unused_name(self, name: str) -> str:
        """For an input of ours, beside the user's columns."""
        while any(given.name == name for given in self.inputs):
            name = f"_{name}"
        return name

    def output(self, name: str, value: str, kind: int, *shape: int) -> None:
        """Declare a value an output, under a name that no input has."""
        while any(given.name == name for given in self.inputs):
            name = f"output_{name}"
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def op(self, kind: str, *inputs: ArrayLike, domain: str = "", **attributes: Attribute) -> str:
        """Add an operator, and return the name of its result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"/{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [result], domain=domain, **attributes))
        return result

    def cast(self, value: str, kind: int) -> str:
        return self.op("Cast", value, to=kind)

    def single(self, value: str) -> str:
        """The value in float32."""
        return self.cast(value, FLOAT)

    def double(self, value: str) -> str:
        """The value in float64."""
        return self.cast(value, DOUBLE)

    def codes(self, value: str, categories: Sequence[Label]) -> str:
        """Each value's position among the categories, or NaN."""
        keys: dict[str, Attribute]
        if isinstance(categories[0], str):
            keys = {"keys_strings": categories}
        else:
            keys = {"keys_floats": [float(category) for category in categories]}
        positions = [float(place) for place in range(len(categories))]
        return self.op("LabelEncoder", value, domain=ML, values_floats=positions, default_float=float("nan"), **keys)

    def trees(self, features: str, trees: list[Tree], start: float) -> str:
        """The sum of the trees and a constant."""
        start += sum(tree for tree in trees if not isinstance(tree, Node))
        split_trees = [tree for tree in trees if isinstance(tree, Node)] or [_ZERO_TREE]
        tables = _TreeTables()
        roots = [tables.add(tree).place for tree in split_trees]
        attributes = tables.attributes()
        total = self.op("TreeEnsemble", self.double(features), domain=ML, n_targets=1, tree_roots=roots, **attributes)
        return self.op("Add", total, np.float64(start))

    def include(self, model: onnx.ModelProto, inputs: dict[str, str]) -> str:
        """Add another model, fed by these values, and return its first output."""
        prefix = f"/part_{len(self.nodes)}/"
        part = onnx.compose.add_prefix(model, prefix).graph
        self.nodes += [helper.make_node("Identity", [value], [prefix + name]) for name, value in inputs.items()]
        self.nodes += part.node
        self.constants += part.initializer
        return str(part.output[0].name)

    def read_as_gaps(self, markers: Markers) -> None:
        """Put a step before the finished graph that makes NaN of these numbers. Words that it never met are gaps."""
        finished = list(self.nodes)
        cleared = {}
        for given in self.inputs:
            if given.name in markers and given.type.tensor_type.elem_type == FLOAT:
                value = given.name
                for marker in markers[given.name]:
                    value = self.op("Where", self.op("Equal", value, np.float32(marker)), np.float32("nan"), value)
                cleared[given.name] = value
        for node in finished:
            node.input[:] = [cleared.get(name, name) for name in node.input]
        self.nodes = self.nodes[len(finished) :] + finished

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "fairfront", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="fairfront")
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, value: ArrayLike) -> str:
        name = f"/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


class _Branch(NamedTuple):
    """Where a side of a split leads: a place among the leaves, or among the splits."""

    place: int
    is_leaf: bool


@dataclass
class _TreeTables:
    """Trees as the flat lists that a `TreeEnsemble` takes."""

    splits: list[Node] = field(default_factory=list)
    branches: dict[int, tuple[_Branch, _Branch]] = field(default_factory=dict)
    leaves: list[float] = field(default_factory=list)

    def add(self, tree: Tree) -> _Branch:
        if not isinstance(tree, Node):
            self.leaves.append(tree)
            return _Branch(len(self.leaves) - 1, is_leaf=True)
        place = len(self.splits)
        self.splits.append(tree)
        self.branches[place] = self.add(tree.left), self.add(tree.right)
        return _Branch(place, is_leaf=False)

    def attributes(self) -> dict[str, Attribute]:
        splits = self.splits
        lefts, rights = zip(*(self.branches[place] for place in range(len(splits))))
        attributes = {
            "nodes_modes": numpy_helper.from_array(np.array([_mode(split) for split in splits], np.uint8)),
            "nodes_splits": numpy_helper.from_array(np.array([split.threshold for split in splits], float)),
            "nodes_featureids": [split.feature for split in splits],
            "nodes_missing_value_tracks_true": [int(split.missing_left) for split in splits],
            "nodes_truenodeids": [branch.place for branch in lefts],
            "nodes_trueleafs": [int(branch.is_leaf) for branch in lefts],
            "nodes_falsenodeids": [branch.place for branch in rights],
            "nodes_falseleafs": [int(branch.is_leaf) for branch in rights],
            "leaf_weights": numpy_helper.from_array(np.array(self.leaves, float)),
            "leaf_targetids": [0] * len(self.leaves),
        }
        members: list[float] = []
        for split in splits:
            if split.categories is not None:
                members += [*split.categories, np.nan]  # NaN ends a split's list
        if members:
            attributes["membership_values"] = numpy_helper.from_array(np.array(members, float))
        return attributes


def _mode(split: Node) -> int:
    if split.categories is not None:
        return _AMONG
    return _AT_MOST if split.inclusive else _BELOW
