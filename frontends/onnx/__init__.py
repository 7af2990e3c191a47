"""Lowers ONNX models: `.onnx` and `.onnxtxt` files, and `onnx.ModelProto`."""

from __future__ import annotations

from typing import Any

from irtest.io.model_files import ModelFile
from irtest.ir import Error, Module


def load(source: Any, example_inputs: tuple[Any, ...] | None = None, opaque: bool = True) -> Module:
    """Lower a model. ONNX declares its inputs, so `example_inputs` is not needed."""
    from irtest.frontends.onnx.fast_import import ModelProto
    from irtest.frontends.onnx.model import lower_model
    from irtest.frontends.onnx.reading import read_apart
    from irtest.frontends.onnx.tensors import TensorReader

    if isinstance(source, ModelProto):
        return lower_model(source, TensorReader(None), opaque)
    if not isinstance(source, ModelFile):
        raise Error(f"cannot load a {type(source).__name__}: expected an onnx.ModelProto")
    path = source.path
    model, weights = read_apart(source)
    try:
        return lower_model(model, TensorReader(path, weights), opaque)
    except Error as error:
        raise type(error)(f"{path}: {error}") from error
