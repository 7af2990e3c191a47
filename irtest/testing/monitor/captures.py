"""Copies of a model, taken in the test's process: a pass may edit its input, and a test its result.

A framework is only ever asked about a model of its own, so it is loaded already.
"""

from __future__ import annotations

import copy
import os
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from irtest.io.onnx_objects import as_proto, is_a
from irtest.testing.monitor.parcels import Capture, Failed, Parcel
from irtest.testing.monitor.weights import WeightFolder


class OnnxCapture(Capture):
    def __init__(self, model: Any, folder: str = "") -> None:
        self._data, self._folder = model.SerializeToString(deterministic=True), folder

    def parcel(self) -> Parcel:
        return Parcel("onnx", self._data, folder=self._folder)

    def ops(self) -> Iterator[str]:
        from irtest.frontends.onnx.fast_import import ModelProto
        from irtest.frontends.onnx.topology import all_nodes

        model = ModelProto.FromString(self._data)
        return (node.op_type for node in all_nodes(model.graph.node, model.functions))


class FxCapture(Capture):
    def __init__(self, module: Any) -> None:
        from irtest.testing.monitor.fx_inputs import recorded_inputs

        # The copy's code is made anew from the graph, which a pass may have left uncompiled.
        self._inputs, self._module = recorded_inputs(module), copy.deepcopy(module)

    @cached_property
    def _parcel(self) -> Parcel:
        import cloudpickle

        try:
            return Parcel("fx", cloudpickle.dumps((self._module, self._inputs)))
        except Exception as error:
            return Failed("unsent", error).parcel()

    def parcel(self) -> Parcel:
        return self._parcel

    def is_same(self, other: Capture) -> bool:
        from irtest.testing.monitor.fx_inputs import contents

        return isinstance(other, FxCapture) and contents(self._module) == contents(other._module)

    def ops(self) -> Iterator[str]:
        nodes = getattr(getattr(self._module, "graph", None), "nodes", ())
        calls = (node for node in nodes if node.op.startswith("call_"))
        return (str(getattr(node.target, "__name__", node.target)) for node in calls)


def capture(model: Any, weights: WeightFolder) -> Capture | None:
    """`None` for what is no model."""
    try:
        return _capture(model, weights)
    except Exception as error:
        is_onnx_ir = is_a(error, "onnx_ir", "SerdeError")
        return Failed("invalid" if is_onnx_ir else "unsent", error)


def _capture(model: Any, weights: WeightFolder) -> Capture | None:
    if isinstance(model, str | os.PathLike):
        if Path(model).suffix != ".onnx" or not Path(model).is_file():
            return None
        import onnx

        model = onnx.load(os.fspath(model))
    if is_a(model, "onnx_ir", "PassResult") or is_a(model, "onnx_ir", "Model"):
        return OnnxCapture(as_proto(model, weights.external), str(weights.path))
    if type(model).__name__ == "ModelProto":
        return OnnxCapture(model)
    if is_a(model, "torch", "ExportedProgram"):
        return FxCapture(model.module())
    if is_a(model, "torch", "Module"):
        return FxCapture(model)
    if is_a(model, "tvm", "IRModule"):
        from irtest.testing.monitor.relax import capture_relax

        return capture_relax(model)
    return None


def change_between(before: Capture, after: Capture) -> str:
    """The ops that a pass took out and put in. No name and no weight has a say in it."""
    old, new = Counter(before.ops()), Counter(after.ops())
    sides = (("-", old - new), ("+", new - old))
    words = [
        f"{sign}{op}" if count == 1 else f"{sign}{op}*{count}"
        for sign, extra in sides
        for op, count in sorted(extra.items())
    ]
    return " ".join(words) or "the same ops"
