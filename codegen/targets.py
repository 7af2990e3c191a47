"""The languages that a model can be written out in."""

from __future__ import annotations

import os
from typing import Any

from irtest.base.errors import Error
from irtest.codegen.constants import ConstantPool
from irtest.frontends import load

TARGETS = ("numpy", "builder", "torch")


def emit(model: Any, target: str = "numpy", weights: str | os.PathLike[str] | None = None) -> str:
    """Python source for a model: "numpy" defines `main`, and "builder" defines `build`.

    Large constants are part of the text, or go to a safetensors file at the path `weights`.
    """
    match target:
        case "numpy":
            from irtest.codegen.numpy_target import write
        case "builder":
            from irtest.codegen.builder_target import write
        case "torch":
            from irtest.codegen.torch.target import write
        case _:
            hint = "; for ONNX, use `to_onnx`" if target == "onnx" else ""
            raise Error(f"unknown target {target!r}; the known ones are {', '.join(TARGETS)}{hint}")
    return write(load(model), ConstantPool(weights))
