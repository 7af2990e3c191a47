"""Lowers ONNX models: `.onnx` and `.onnxtxt` files, `onnx.ModelProto` and `onnx_ir.Model`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from irtest.base.errors import InvalidModel
from irtest.frontends.common.claims import CLAIMS
from irtest.io.model_files import ModelFile
from irtest.io.onnx_objects import as_proto
from irtest.ir import Error, Module, TypeMismatch


def load(source: Any, example_inputs: tuple[Any, ...] | None = None, opaque: bool = True) -> Module:
    """Lower a model. ONNX declares its inputs, so `example_inputs` is not needed."""
    from irtest.frontends.onnx.fast_import import ModelProto
    from irtest.frontends.onnx.reading import read_apart, read_whole
    from irtest.frontends.onnx.tensors import TensorReader

    source = _as_message(source)
    if isinstance(source, ModelProto):
        return _lowered(source, TensorReader(None), opaque, lambda: source)
    if not isinstance(source, ModelFile):
        raise Error(f"cannot load a {type(source).__name__}: expected a whole ONNX model")
    path = source.path
    model, weights = read_apart(source)
    try:
        return _lowered(model, TensorReader(path, weights), opaque, lambda: read_whole(source))
    except Error as error:
        raise type(error)(f"{path}: {error}") from error


def load_message(model: Any, tensors: Any, opaque: bool = True) -> Module:
    """Lower a `ModelProto` whose external data a `TensorReader` knows."""

    def whole() -> Any:
        tensors.bring_inside(filled := copy.deepcopy(model))
        return filled

    return _lowered(model, tensors, opaque, whole)


def _as_message(source: Any) -> Any:
    try:
        return as_proto(source)
    except Exception as error:
        cause = error.__cause__ or error
        raise InvalidModel(f"the {type(source).__name__} cannot be serialised: {cause}") from error


def _lowered(model: Any, tensors: Any, opaque: bool, whole: Callable[[], Any]) -> Module:
    from irtest.frontends.onnx.claims import claims_of
    from irtest.frontends.onnx.model import lower_model
    from irtest.frontends.onnx.validation import scope_fault

    try:
        module = lower_model(model, tensors, opaque)
    except TypeMismatch as error:
        if _is_refused(model, whole):
            raise InvalidModel(str(error)) from error
        raise
    # Whether onnxruntime minds a reused name turns on the order in which it sorts the nodes.
    if (fault := scope_fault(model.graph)) and _is_refused(model, whole):
        raise InvalidModel(fault)
    CLAIMS[module] = claims_of(model.graph)
    return module


def _is_refused(model: Any, whole: Callable[[], Any]) -> bool:
    from irtest.frontends.onnx.second_opinion import is_refused

    return is_refused(model, whole)
