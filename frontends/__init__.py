"""Turns whatever kind of model a user has into a `Module`."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from irtest.ir.errors import Error
from irtest.ir.expr import Module

# Each frontend has `load(source, example_inputs, opaque) -> Module`, and is imported on first use.
_BY_PACKAGE = {"onnx": "onnx"}


def frontend_of(model: Any) -> str | None:
    """The name of the frontend for an object in memory, found without importing any framework."""
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((_BY_PACKAGE[package] for package in packages if package in _BY_PACKAGE), None)


def load(model: Any, example_inputs: tuple[Any, ...] | None = None, opaque: bool = True) -> Module:
    """Lower a model to the IR.

    `example_inputs` is for sources that must be traced. With `opaque=False`, an op that has no
    lowering is an error instead of an opaque call.
    """
    if isinstance(model, Module):
        return model
    if isinstance(model, str | os.PathLike):
        return _load_file(Path(model), example_inputs, opaque)
    frontend = frontend_of(model)
    if frontend is None:
        raise Error(f"cannot load a {type(model).__name__}: expected a model or a path to one")
    return import_module(f"irtest.frontends.{frontend}").load(model, example_inputs, opaque)


def _load_file(path: Path, example_inputs: tuple[Any, ...] | None, opaque: bool) -> Module:
    from irtest.ir import files

    if files.is_text_form(path):
        return files.read(path)
    return import_module("irtest.frontends.onnx").load(path, example_inputs, opaque)
