"""The languages that a model can be written out in."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

from irtest.base.errors import Error
from irtest.codegen.constants import ConstantPool
from irtest.frontends import load

# Each of these modules has `write(module, pool) -> str`, and is imported on first use.
TARGETS = {
    "numpy": "irtest.codegen.numpy_target",
    "builder": "irtest.codegen.builder_target",
    "torch": "irtest.codegen.torch.target",
}


def emit(model: Any, target: str = "numpy", weights: str | os.PathLike[str] | None = None) -> str:
    """Python source for a model: "numpy" defines `main`, and "builder" defines `build`.

    Large constants are part of the text, or go to a safetensors file at the path `weights`.
    """
    if target not in TARGETS:
        hint = "; for ONNX, use `to_onnx`" if target == "onnx" else ""
        raise Error(f"unknown target {target!r}; the known ones are {', '.join(TARGETS)}{hint}")
    return import_module(TARGETS[target]).write(load(model), ConstantPool(weights))
