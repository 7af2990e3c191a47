"""Tells a model whose shapes can never fit from one that a rule of ours reads too strictly."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np
import onnx

from irtest.frontends.onnx import topology
from irtest.frontends.onnx.sessions import open_session
from irtest.frontends.onnx.signature import type_of
from irtest.ir.dtypes import to_numpy
from irtest.isolation.process import Crashed, Isolated

_SECONDS = 60
_FREE_SIZES = (1, 2, 32)
_REFUSALS = ("Fail", "InvalidArgument", "InvalidGraph", "RuntimeException")


def is_refused(model: onnx.ModelProto, whole: Callable[[], onnx.ModelProto]) -> bool:
    """Whether ONNX's inference or onnxruntime objects too. `whole` gives the weights as well."""
    if find_spec("onnxruntime") is None or _fails_inference(model):
        return True
    try:
        data = whole().SerializeToString()
        return _process(os.getpid()).call(_never_runs, data, timeout=_SECONDS)
    except Exception as error:
        return isinstance(error, Crashed)


def _fails_inference(model: onnx.ModelProto) -> bool:
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    # Runtimes overlook stale declarations.
    for graph in topology.all_graphs(bare.graph):
        del graph.value_info[:]
        for output in graph.output:
            output.ClearField("type")
    try:
        onnx.shape_inference.infer_shapes(bare, strict_mode=True)
    except Exception as error:
        return isinstance(error, onnx.shape_inference.InferenceError)
    return False


@cache
def _process(parent: int) -> Isolated:
    """One for each process that asks: onnxruntime may crash on a model that is not sound."""
    return Isolated(str)


def _never_runs(_: object, data: bytes) -> bool:
    graph = onnx.ModelProto.FromString(data).graph
    given = dict(topology.initializers(graph))
    inputs = {item.name: type_of(item.type) for item in graph.input if item.name not in given}
    for size in _FREE_SIZES:
        feed = {
            name: np.zeros(
                [n if isinstance(n, int) else size for n in type_.shape or ()],
                to_numpy(type_.dtype),
            )
            for name, type_ in inputs.items()
        }
        try:
            open_session(data).run(None, feed)
        except Exception as error:
            # A missing kernel or custom op is no fault of the model.
            if type(error).__name__ in _REFUSALS and "not a registered" not in str(error):
                continue
        return False
    return True
