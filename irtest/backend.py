"""irtest as an ONNX backend, so that `onnx.backend.test.BackendTest` can drive it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from irtest.codegen import compile as compile_module
from irtest.frontends import load
from irtest.frontends.onnx.defaults import WRITES
from irtest.ir import Error, TupleType

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, model: onnx.ModelProto, opaque: bool) -> None:
        module = load(model, opaque=opaque)
        self._run: Callable[..., Sequence[Any]] = compile_module(module)
        results = (x for x in model.graph.output if not x.doc_string.startswith(WRITES))
        self._outputs = [output.name for output in results]
        result = module.main.result.type
        self._types = (
            result.fields
            if isinstance(result, TupleType) and len(self._outputs) != 1
            else (result,)
        )

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or name. `inputs` is a list, a dict by name or one array.

        A dict may also feed an input that has an initializer.
        """
        if isinstance(inputs, Mapping):
            flat = iter(self._run(**inputs))
        else:
            flat = iter(self._run(*([inputs] if isinstance(inputs, np.ndarray) else inputs)))
        outputs = [
            [next(flat) for _ in type_.fields] if isinstance(type_, TupleType) else next(flat)
            for type_ in self._types
        ]
        return base.namedtupledict("Outputs", self._outputs)(*outputs)


class Backend(base.Backend):
    """Runs models as generated NumPy. Pass `opaque=False` to allow lowered ops only."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise Error(f"irtest runs on the CPU only, not on {device}")
        return BackendRep(model, kwargs.get("opaque", True))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, under `opset_version` or the newest opset."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = kwargs.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid(node.domain, opset)],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
