"""Lowers ONNX models: `.onnx` and `.onnxtxt` files, and `onnx.ModelProto`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irtest.base.errors import InvalidModel
from irtest.io.model_files import ModelFile
from irtest.ir import Error, Module, TypeMismatch


def load(source: Any, example_inputs: tuple[Any, ...] | None = None, opaque: bool = True) -> Module:
    """Lower a model. ONNX declares its inputs, so `example_inputs` is not needed."""
    from irtest.frontends.onnx.fast_import import ModelProto
    from irtest.frontends.onnx.reading import read_apart, read_whole
    from irtest.frontends.onnx.tensors import TensorReader

    if isinstance(source, ModelProto):
        return _lowered(source, TensorReader(None), opaque, lambda: source)
    if not isinstance(source, ModelFile):
        raise Error(f"cannot load a {type(source).__name__}: expected an onnx.ModelProto")
    path = source.path
    model, weights = read_apart(source)
    try:
        return _lowered(model, TensorReader(path, weights), opaque, lambda: read_whole(source))
    except Error as error:
        raise type(error)(f"{path}: {error}") from error


def _lowered(model: Any, tensors: Any, opaque: bool, whole: Callable[[], Any]) -> Module:
    from irtest.frontends.onnx.model import lower_model

    try:
        return lower_model(model, tensors, opaque)
    except TypeMismatch as error:
        from irtest.frontends.onnx.second_opinion import is_refused

        if is_refused(model, whole):
            raise InvalidModel(str(error)) from error
        raise
