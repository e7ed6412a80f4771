"""A small builder of ONNX graphs."""

from typing import Any, ClassVar

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fairfront.models.base import Node

FLOAT, DOUBLE, INT, STRING = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
ML = "ai.onnx.ml"
_AT_MOST, _BELOW, _AMONG = 0, 1, 6


class Graph:
    """Values are known by name. Anything else passed to `op` becomes a constant."""

    OPSETS: ClassVar[dict[str, int]] = {"": 18, ML: 5}

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def input(self, name: str, kind: int, *shape: int) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return name

    def output(self, name: str, value: str, kind: int, *shape: int) -> None:
        while any(given.name == name for given in self.inputs):
            name = f"output_{name}"
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"/{kind}_{len(self.nodes)}"], domain=domain, **attributes))
        return str(self.nodes[-1].output[0])

    def cast(self, value: str, kind: int) -> str:
        return self.op("Cast", value, to=kind)

    def single(self, value: str) -> str:
        return self.cast(value, FLOAT)

    def double(self, value: str) -> str:
        return self.cast(value, DOUBLE)

    def codes(self, value: str, categories: list[Any]) -> str:
        """Each value's position among the categories, or NaN."""
        keys = (
            {"keys_strings": categories}
            if isinstance(categories[0], str)
            else {"keys_floats": [float(c) for c in categories]}
        )
        positions = [float(place) for place in range(len(categories))]
        return self.op("LabelEncoder", value, domain=ML, values_floats=positions, default_float=float("nan"), **keys)

    def trees(self, features: str, trees: list[Node | float], start: float) -> str:
        """The sum of the trees and a constant."""
        rows: list[list[Any]] = []
        leaves: list[float] = []
        members: list[float] = []

        def add(node: Node | float) -> tuple[int, int]:
            """The node's place among the splits or the leaves, and whether it is a leaf."""
            if not isinstance(node, Node):
                leaves.append(node)
                return len(leaves) - 1, 1
            place, mode = len(rows), _AMONG if node.categories is not None else _AT_MOST if node.inclusive else _BELOW
            rows.append([mode, node.threshold, node.feature, int(node.missing_left)])
            members.extend([] if node.categories is None else [*node.categories, np.nan])
            rows[place] += [*add(node.left), *add(node.right)]
            return place, 0

        start += sum(tree for tree in trees if not isinstance(tree, Node))
        splitting = [tree for tree in trees if isinstance(tree, Node)] or [Node(0, 0.0, True, None, True, 0.0, 0.0)]
        roots = [add(tree)[0] for tree in splitting]
        modes, splits, *columns = zip(*rows)
        names = ["featureids", "missing_value_tracks_true", "truenodeids", "trueleafs", "falsenodeids", "falseleafs"]
        tensors = {
            "nodes_modes": np.array(modes, np.uint8),
            "nodes_splits": np.array(splits, float),
            "leaf_weights": np.array(leaves, float),
        }
        if members:
            tensors["membership_values"] = np.array(members, float)
        attributes = {f"nodes_{name}": list(column) for name, column in zip(names, columns)}
        attributes |= {name: numpy_helper.from_array(values) for name, values in tensors.items()}
        total = self.op(
            "TreeEnsemble",
            self.double(features),
            domain=ML,
            n_targets=1,
            tree_roots=roots,
            leaf_targetids=[0] * len(leaves),
            **attributes,
        )
        return self.op("Add", total, np.float64(start))

    def include(self, model: Any, inputs: dict[str, str]) -> str:
        """Add another model, fed by these values, and return its first output."""
        prefix = f"/part_{len(self.nodes)}/"
        part = onnx.compose.add_prefix(model, prefix).graph
        self.nodes += [helper.make_node("Identity", [value], [prefix + name]) for name, value in inputs.items()]
        self.nodes += part.node
        self.constants += part.initializer
        return str(part.output[0].name)

    def model(self, metadata: dict[str, str]) -> Any:
        graph = helper.make_graph(self.nodes, "fairfront", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="fairfront")
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"/constant_{len(self.constants)}"))
        return str(self.constants[-1].name)
