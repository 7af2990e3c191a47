"""A graph under construction or mutation: an editor that knows types and draws random choices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, helper

from benchmarks.editor import Array, Editor

OPSET = 20
IR_VERSION = 10

Dim = int | str | None
# The half-open range of each integer input that is an index or a mask.
Ranges = dict[str, tuple[int, int]]
T = TypeVar("T")


@dataclass(frozen=True)
class Hint:
    """An input that reaches a rare case: the sizes and values that matter. The rest is drawn."""

    sizes: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, ArrayLike] = field(default_factory=dict)


class Graph(Editor):
    def __init__(self, model: onnx.ModelProto, rng: np.random.Generator) -> None:
        super().__init__(model)
        self.rng = rng
        self.ranges: Ranges = {}
        self.hints: list[Hint] = []
        self.changed_in_branches: list[str] = []
        self._types: dict[str, onnx.TypeProto] = {}

    @classmethod
    def empty(cls, rng: np.random.Generator) -> Self:
        model = helper.make_model(
            helper.make_graph([], "main", [], []),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
        return cls(model, rng)

    def input(
        self,
        name: str,
        shape: Sequence[Dim],
        dtype: DTypeLike = np.float32,
        within: tuple[int, int] | None = None,
    ) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.model.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        if within:
            self.ranges[name] = within
        return name

    def output(self, value: str) -> None:
        element = helper.np_dtype_to_tensor_dtype(self.dtype(value))
        self.model.graph.output.append(
            helper.make_tensor_value_info(value, element, self.shape(value))
        )

    def is_input(self, value: str) -> bool:
        return any(declared.name == value for declared in self.model.graph.input)

    def dtype(self, value: str) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self._type(value).elem_type)

    def is_float(self, value: str) -> bool:
        return self.dtype(value).kind == "f"

    def shape(self, value: str) -> list[Dim]:
        """Each dim as a size, as the name of an input's symbol, or as `None` if unknown."""
        return [
            dim.dim_value or (None if dim.dim_param.startswith("unk__") else dim.dim_param or None)
            for dim in self._type(value).shape.dim
        ]

    def rank(self, value: str) -> int:
        return len(self.shape(value))

    def size(self, value: str, axis: int = -1) -> int:
        """The size of a fixed dim, or 0 for one that is not fixed."""
        dim = self.shape(value)[axis]
        return dim if isinstance(dim, int) else 0

    def like(self, value: str, numbers: float | Sequence[float] | Array) -> Array:
        """`numbers` as a constant of the same element type as `value`."""
        return np.asarray(numbers, self.dtype(value))

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def between(self, low: int, high: int) -> int:
        """A random integer, with both ends included."""
        return int(self.rng.integers(low, high + 1))

    def weights(self, *shape: int, scale: float = 0.5) -> Array:
        return (scale * self.rng.standard_normal(shape)).astype(np.float32)

    def gains(self, *shape: int) -> Array:
        return self.rng.uniform(0.5, 1.5, shape).astype(np.float32)

    def captures(self, node: NodeProto) -> list[str]:
        """The values of this graph that the node's branches read."""
        inner = [inner for attribute in node.attribute for inner in attribute.g.node]
        return sorted({name for reader in inner for name in reader.input} & self._names)

    def finish(self) -> list[str]:
        # The editor keeps and orders nodes by their operands, so captures stand in as operands.
        choices = self.find("If")
        for node in choices:
            node.input.extend(self.captures(node))
        changed = super().finish()
        for node in (*choices, *(node for node in self.model.graph.node if node.op_type == "If")):
            del node.input[1:]
        return changed

    def _type(self, value: str) -> onnx.TypeProto.Tensor:
        if value not in self._types:
            self._infer_types()
        return self._types[value].tensor_type

    def _infer_types(self) -> None:
        known = self.model.graph
        graph = helper.make_graph(self.nodes, "draft", known.input, [], known.initializer)
        draft = helper.make_model(graph, opset_imports=self.model.opset_import)
        inferred = onnx.shape_inference.infer_shapes(draft, data_prop=True).graph
        self._types = {info.name: info.type for info in (*inferred.input, *inferred.value_info)}
        for tensor in known.initializer:
            self._types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
