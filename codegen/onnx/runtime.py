"""Runs a model in onnxruntime, with its optimiser on unless a level says otherwise."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import onnx

from irtest.codegen.onnx.handover import opened, without_writes
from irtest.codegen.request import Request, importing
from irtest.frontends.onnx.sessions import CPU, open_session
from irtest.ir import CannotRun, Error, LimitExceeded, RunError, types
from irtest.ir.dtypes import ANY, Array, to_numpy
from irtest.ir.op import Value
from irtest.ops.control import flatten
from irtest.ops.conversion import is_numpy_own

_SUFFIX = "ExecutionProvider"
LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}

# The builds of onnxruntime on PyPI, by the provider that each adds.
_PACKAGES = {
    "cuda": "onnxruntime-gpu",
    "tensorrt": "onnxruntime-gpu",
    "dml": "onnxruntime-directml",
    "openvino": "onnxruntime-openvino",
    "qnn": "onnxruntime-qnn",
}


def prepare(request: Request) -> Callable[..., list[Value]]:
    with importing("onnxruntime", "ort"):
        import onnxruntime as ort
    provider, level = _parsed(request.option)
    session = opened(request, partial(_session, _provider(ort, provider), LEVELS[level]))
    function = request.function
    inputs = [item.name for item in session.get_inputs()]
    # The user's own model may be fed its initializers, and may give what it writes.
    inputs += [param.name for param in function.params[len(inputs) :]]
    outputs = without_writes([item.name for item in session.get_outputs()], function)
    interface = (*function.params, function.result)
    leaves = [leaf for atom in interface for leaf in types.leaves(atom.type)]
    has_foreign_dtype = not all(is_numpy_own(to_numpy(leaf.dtype)) for leaf in leaves)
    has_sequences = any(leaf.dtype == ANY for leaf in leaves)

    def run(*arguments: Value) -> list[Value]:
        feed = dict(zip(inputs, flatten(arguments), strict=True))
        try:
            if has_foreign_dtype:
                return _run_on_buffers(ort, session, feed, outputs)
            results = session.run(outputs, feed)
        except Exception as error:
            raise _failure(error) from error
        # The frontend opens a sequence of known length into one output for each item.
        spread = [not has_sequences or name not in function.outputs for name in outputs]
        pairs = zip(results, spread, strict=True)
        return [tuple(x) if is_open and isinstance(x, list) else x for x, is_open in pairs]

    return run


def _parsed(option: str) -> tuple[str, str]:
    """The provider and the level in `[PROVIDER][:LEVEL]`."""
    provider, _, level = option.rpartition(":")
    return (provider, level.lower()) if level.lower() in LEVELS else (option, "all")


def lower_levels(option: str) -> list[str]:
    """`option` with each level below its own."""
    provider, level = _parsed(option)
    return [f"{provider}:{x}".lstrip(":") for x in takewhile(level.__ne__, LEVELS)]


def level_in(option: str) -> str:
    """onnxruntime's own name for the level in `option`."""
    return LEVELS[_parsed(option)[1]]


def _provider(ort: Any, asked: str) -> str:
    """The full name of a provider, which may be asked for in any case and without the suffix."""

    def short(name: str) -> str:
        return name.lower().removesuffix(_SUFFIX.lower())

    available = {short(name): name for name in ort.get_available_providers()}
    if not asked or short(asked) in available:
        return available[short(asked or CPU)]
    problem = f"this onnxruntime has no provider {asked!r}, only {', '.join(available.values())}"
    if package := _PACKAGES.get(short(asked)):
        problem += f"; run: pip uninstall onnxruntime && pip install {package}"
    raise Error(problem)


def _session(provider: str, level: str, model: str | bytes) -> Any:
    try:
        session = open_session(model, level, provider, threads=0)
    except Exception as error:
        raise CannotRun(f"onnxruntime cannot load the model: {_one_line(error)}") from error
    if provider not in session.get_providers():
        raise Error(f"onnxruntime could not start {provider}; check its drivers and libraries")
    session.disable_fallback()
    return session


def _failure(error: Exception) -> Error:
    """onnxruntime's exceptions share no base class, so they are told apart by name."""
    refuses_inputs = type(error).__name__ in ("Fail", "InvalidArgument", "RuntimeException")
    if isinstance(error, MemoryError) or "Failed to allocate memory" in str(error):
        return LimitExceeded(f"onnxruntime ran out of memory: {_one_line(error)}")
    return (RunError if refuses_inputs else CannotRun)(f"onnxruntime failed: {_one_line(error)}")


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _run_on_buffers(
    ort: Any, session: Any, feed: dict[str, Array], outputs: Sequence[str]
) -> list[Value]:
    """onnxruntime converts only NumPy's own dtypes, so others cross as ONNX's bytes."""
    values = {}
    for name, array in feed.items():
        tensor = onnx.numpy_helper.from_array(array)
        values[name] = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
        ctypes.memmove(values[name].data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return [_from_buffer(value) for value in session.run_with_ort_values(outputs, values)]


def _from_buffer(value: Any) -> Array:
    if value.element_type() == onnx.TensorProto.STRING:
        return value.numpy()
    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    tensor = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return np.asarray(onnx.numpy_helper.to_array(tensor))
