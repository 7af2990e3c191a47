"""Hands a model to a runtime that reads ONNX: the user's own, or else our export."""

from __future__ import annotations

import os
import re
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import onnx

from irtest.codegen.onnx.export import export
from irtest.codegen.request import Request
from irtest.frontends.onnx.reading import read_whole
from irtest.io.formats import Format
from irtest.io.model_files import identify
from irtest.io.onnx_objects import as_proto
from irtest.ir import Function, LimitExceeded, types

T = TypeVar("T")

_WRITE = re.compile(r"\.written(_\d+)?$")


def opened(request: Request, open_model: Callable[[str | bytes], T]) -> T:
    """`open_model` takes a path or the bytes of a model."""
    original = _original(request.model)
    if original is not None:
        return open_model(original)
    exported = export(request.module, request.function)
    if exported.fits_one_message:
        return open_model(exported.with_weights().SerializeToString())
    folder = tempfile.TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True)
    path = Path(folder.name, "model.onnx")
    exported.save(path)
    session = open_model(str(path))
    # The session maps the weights, so they must stay for as long as it does.
    weakref.finalize(session, folder.cleanup)
    return session


def _original(model: Any) -> str | bytes | None:
    """Testing a runtime on our export would test another graph."""
    if isinstance(model, str | os.PathLike):
        file = identify(model)
        if file.reader != "onnx":
            return None
        # Runtimes need a path to find external data. But they read no text formats, and go by
        # the suffix to tell ONNX from their own formats, so other files are passed as bytes.
        if file.format is Format.ONNX and file.path.suffix.lower() != ".ort":
            return os.fspath(file.path)
        model = read_whole(file)
    if not isinstance(model := as_proto(model), onnx.ModelProto):
        return None
    try:
        return model.SerializeToString()
    except Exception as error:
        raise LimitExceeded(
            "save a model of over 2 GB with external data, and pass its path"
        ) from error


def without_writes(outputs: Sequence[str], function: Function) -> list[str]:
    """The user's own model may also give what it writes."""
    if len(outputs) <= len(types.leaves(function.result.type)):
        return list(outputs)
    return [name for name in outputs if name in function.outputs or not _WRITE.search(name)]
