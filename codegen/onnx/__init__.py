"""Export to ONNX. The modules here import `onnx`, so this one loads them on first use."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from irtest.codegen.request import public_function
from irtest.frontends import load

if TYPE_CHECKING:
    import onnx

    from irtest.codegen.onnx.saving import Exported


def to_onnx(model: Any, *, function: str | None = None) -> onnx.ModelProto:
    """A model as ONNX, with its weights inside. `function` picks one of several public ones."""
    return _export(model, function).with_weights()


def save_onnx(
    model: Any,
    path: str | os.PathLike[str],
    *,
    function: str | None = None,
    external_data: bool | None = None,
) -> None:
    """Write a model as an ONNX file, in the format that the path's extension stands for.

    With `external_data`, weights go to `PATH.data`. By default they do where one file cannot
    hold them.
    """
    _export(model, function).save(path, external_data)


def _export(model: Any, function: str | None) -> Exported:
    from irtest.codegen.onnx.export import export

    module = load(model)
    return export(module, public_function(module, function))
