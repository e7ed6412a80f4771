"""A small builder of ONNX graphs."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, DOUBLE, INT, STRING = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
ML = "ai.onnx.ml"
OPSETS = {"": 18, ML: 5}


class Graph:
    """Values are known by name. Anything else passed to `op` becomes a constant."""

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

    def codes(self, value: str, categories: list[Any]) -> str:
        """Each value's position among the categories, or NaN."""
        keys = (
            {"keys_strings": categories}
            if isinstance(categories[0], str)
            else {"keys_floats": [float(c) for c in categories]}
        )
        positions = [float(place) for place in range(len(categories))]
        return self.op("LabelEncoder", value, domain=ML, values_floats=positions, default_float=float("nan"), **keys)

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
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="fairfront")
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"/constant_{len(self.constants)}"))
        return str(self.constants[-1].name)
