"""Runs a model in onnxruntime, with its optimiser on."""

from __future__ import annotations

import ctypes
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from irtest.codegen.onnx.export import export
from irtest.codegen.request import Request, importing
from irtest.frontends.onnx.reading import read_whole
from irtest.frontends.onnx.sessions import CPU, open_session
from irtest.io.formats import Format
from irtest.io.model_files import identify
from irtest.ir import CannotRun, Error, LimitExceeded, RunError, types
from irtest.ir.dtypes import ANY, Array, to_numpy
from irtest.ir.op import Value
from irtest.ops.control import flatten
from irtest.ops.conversion import is_numpy_own

_SUFFIX = "ExecutionProvider"
_WRITE = re.compile(r"\.written(_\d+)?$")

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
    session = _open(request, _provider(ort, request.option))
    function = request.function
    inputs = [item.name for item in session.get_inputs()]
    # The user's own model may be fed its initializers, and may give what it writes.
    inputs += [param.name for param in function.params[len(inputs) :]]
    outputs = [item.name for item in session.get_outputs()]
    if len(outputs) > len(types.leaves(function.result.type)):
        outputs = [name for name in outputs if name in function.outputs or not _WRITE.search(name)]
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
        opened = [not has_sequences or name not in function.outputs for name in outputs]
        pairs = zip(results, opened, strict=True)
        return [tuple(x) if is_open and isinstance(x, list) else x for x, is_open in pairs]

    return run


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


def _open(request: Request, provider: str) -> Any:
    original = _original(request.model)
    if original is not None:
        return _session(original, provider)
    exported = export(request.module, request.function)
    if exported.fits_one_message:
        return _session(exported.with_weights().SerializeToString(), provider)
    folder = tempfile.TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True)
    path = Path(folder.name, "model.onnx")
    exported.save(path)
    session = _session(str(path), provider)
    # The session maps the weights, so they must stay for as long as it does.
    weakref.finalize(session, folder.cleanup)
    return session


def _original(model: Any) -> str | bytes | None:
    """The user's own ONNX model. Testing a runtime on our export would test another graph."""
    if isinstance(model, str | os.PathLike):
        file = identify(model)
        if file.reader != "onnx":
            return None
        # onnxruntime needs a path to find external data. But it reads no text formats, and takes
        # any file named .ort for its own format, so those are passed as bytes.
        if file.format is Format.ONNX and file.path.suffix.lower() != ".ort":
            return os.fspath(file.path)
        model = read_whole(file)
    if not isinstance(model, onnx.ModelProto):
        return None
    try:
        return model.SerializeToString()
    except Exception as error:
        raise LimitExceeded(
            "save a model of over 2 GB with external data, and pass its path"
        ) from error


def _session(model: str | bytes, provider: str) -> Any:
    try:
        session = open_session(model, "ORT_ENABLE_ALL", provider, threads=0)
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
