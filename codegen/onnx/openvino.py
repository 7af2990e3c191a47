"""Runs a model in OpenVINO, on the CPU."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from irtest.codegen.onnx.handover import opened
from irtest.codegen.request import Request, importing
from irtest.ir import CannotRun, Error, RunError, types
from irtest.ir.dtypes import Array, to_numpy
from irtest.ir.op import Value
from irtest.ops.control import flatten
from irtest.ops.conversion import is_numpy_own

PRECISIONS = ("f32", "f16", "bf16")

_HINT = "INFERENCE_PRECISION_HINT"
_TELEMETRY = "openvino_telemetry"
_WHERE_IN_ITS_SOURCE = re.compile(r"(Exception from|Check '.*?' failed at) \S+:\d+:")


def prepare(request: Request) -> Callable[..., list[Value]]:
    if request.option not in ("", *PRECISIONS):
        raise Error(f"openvino takes {', '.join(PRECISIONS)} or nothing, not {request.option!r}")
    ov = import_without_telemetry()
    model = opened(request, partial(_compiled, ov, request.option))
    params, declared = request.function.params, types.leaves(request.function.result.type)
    ports, names = model.inputs, [param.name for param in params]
    if len(ports) < len(params):
        # OpenVINO drops the inputs that nothing reads.
        ports = [next((x for x in ports if name in x.get_names()), None) for name in names]
    call = model.create_infer_request()

    def run(*arguments: Value) -> list[Value]:
        try:
            for port, array in zip(ports, flatten(arguments), strict=True):
                if port is not None:
                    call.set_tensor(port, _tensor(ov, port, array))
            call.infer()
        except RuntimeError as error:
            raise RunError(f"OpenVINO failed: {_cause(error)}") from error
        return [_array(call.get_output_tensor(at), x.dtype) for at, x in enumerate(declared)]

    return run


def import_without_telemetry() -> Any:
    """Importing OpenVINO sends an event over the network, unless its telemetry seems absent."""
    modules: dict[str, Any] = sys.modules
    hides = _TELEMETRY not in modules
    modules.setdefault(_TELEMETRY, None)
    try:
        with importing("OpenVINO", "openvino"):
            import openvino
    finally:
        if hides:
            del modules[_TELEMETRY]
    return openvino


def _compiled(ov: Any, precision: str, source: str | bytes) -> Any:
    core = ov.Core()
    try:
        settings = {_HINT: precision} if precision else {}
        model = core.compile_model(core.read_model(source), "CPU", settings)
    except RuntimeError as error:
        raise CannotRun(f"OpenVINO cannot load the model: {_cause(error)}") from error
    # It falls back in silence, and the verdict would then be about another precision.
    if precision and (used := model.get_property(_HINT).get_type_name()) != precision:
        raise Error(f"OpenVINO cannot compute in {precision} on this CPU, and would use {used}")
    return model


def _tensor(ov: Any, port: Any, array: Array) -> Any:
    if is_numpy_own(array.dtype):
        return ov.Tensor(array.astype(str) if array.dtype == object else array.copy())
    tensor = ov.Tensor(port.get_element_type(), array.shape)
    tensor.data.reshape(-1).view(np.uint8)[:] = np.frombuffer(array.tobytes(), np.uint8)
    return tensor


def _array(tensor: Any, dtype: str) -> Array:
    """A copy, as the next run reuses the memory. Dtypes that NumPy lacks come as others' bits."""
    if dtype == "string":
        return np.asarray(tensor.str_data, object)
    array = np.array(tensor.data)
    return array if is_numpy_own(to_numpy(dtype)) else array.view(to_numpy(dtype))


def _cause(error: Exception) -> str:
    return " ".join(_WHERE_IN_ITS_SOURCE.sub("", str(error)).split())[:300]
