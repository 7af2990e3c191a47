"""Copies of a model, taken in the test's process: a pass may edit its input, and a test its result.

A framework is only ever asked about a model of its own, so it is loaded already.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from irtest.io.onnx_objects import as_proto, is_a
from irtest.testing.monitor.parcels import Capture, Failed, Parcel
from irtest.testing.monitor.weights import WeightFolder
from irtest.testing.pass_objects import Returned

# A serialised ONNX model begins with the tag of its IR version.
_MODEL_BYTES = b"\x08"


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
        from irtest.testing.monitor.fx_pickling import dumps

        self._data = dumps((module, recorded_inputs(module)))
        nodes = getattr(getattr(module, "graph", None), "nodes", ())
        calls = (node.target for node in nodes if node.op.startswith("call_"))
        self._ops = [str(getattr(target, "__name__", target)) for target in calls]

    def parcel(self) -> Parcel:
        return Parcel("fx", self._data)

    def ops(self) -> list[str]:
        return self._ops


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
    if isinstance(model, bytes) and model.startswith(_MODEL_BYTES):
        import onnx

        model = onnx.load_from_string(model)
    if is_a(model, "onnx_ir", "PassResult") or is_a(model, "onnx_ir", "Model"):
        return OnnxCapture(as_proto(model, weights.external), str(weights.path))
    if type(model).__name__ == "ModelProto":
        return OnnxCapture(model)
    if is_a(model, "torch", "ExportedProgram"):
        module = model.module(check_guards=False)
        # These check the inputs against the program, which the copy does not have.
        module._forward_pre_hooks.clear()
        return FxCapture(module)
    if is_a(model, "torch", "Module"):
        return FxCapture(model)
    if is_a(model, "tvm", "IRModule"):
        from irtest.testing.monitor.relax import capture_relax

        return capture_relax(model)
    return None


def capture_result(
    returned: Any, given: Any, before: Capture, written: Iterable[Any], weights: WeightFolder
) -> Capture:
    """The model in what a pass returned or in a file that it wrote, else its input."""
    parts, is_report = Returned.of(returned, given)
    unchanged = None
    for made in filter(None, (capture(x, weights) for x in (*parts, *written))):
        if not before.is_same(made):
            return made
        unchanged = made
    if unchanged is not None:
        return unchanged
    after = capture(given, weights)
    if after is not None and (is_report or not before.is_same(after)):
        return after
    return Failed("unsent", TypeError(f"no model is found in the {type(returned).__name__}"))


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
