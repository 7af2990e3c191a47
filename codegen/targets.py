"""The languages that a model can be written out in."""

from __future__ import annotations

import os
from typing import Any

from irtest.base.errors import Error
from irtest.codegen.constants import ConstantPool
from irtest.frontends import load
from irtest.passes.state import first_call

TARGETS = ("numpy", "builder", "torch")


def emit(model: Any, target: str = "numpy", weights: str | os.PathLike[str] | None = None) -> str:
    """Python source for a model: "numpy" defines `main`, and "builder" defines `build`.

    Large constants are part of the text, or go to a safetensors file at the path `weights`.
    """
    from irtest.codegen.builder_target import BuilderWriter
    from irtest.codegen.numpy_target import NumpyWriter
    from irtest.codegen.torch.target import TorchWriter

    if target not in TARGETS:
        hint = "; for ONNX, use `to_onnx`" if target == "onnx" else ""
        raise Error(f"unknown target {target!r}; the known ones are {', '.join(TARGETS)}{hint}")
    writer = {"numpy": NumpyWriter, "builder": BuilderWriter, "torch": TorchWriter}[target]
    module = load(model) if target == "builder" else first_call(load(model))
    return writer(module, ConstantPool(weights)).program()
