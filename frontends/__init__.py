"""Turns whatever kind of model a user has into a `Module`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from irtest.ir.errors import Error
from irtest.ir.expr import Module

# Each frontend has `load(source, example_inputs, opaque) -> Module`, and is imported on first use.
_BY_PACKAGE = {
    "onnx": "onnx",
    "torch": "torch",
    "tensorflow": "tensorflow",
    "keras": "tensorflow",
    "tvm": "relax",
}
_BY_SUFFIX = {".pt2": "torch", ".pb": "tensorflow", ".keras": "tensorflow"}
_EXTRAS = {"torch": "torch", "tensorflow": "tensorflow", "keras": "tensorflow", "tvm": "tvm"}


def frontend_of(model: Any, example_inputs: Any = None) -> str | None:
    """The name of the frontend for an object in memory, found without importing any framework.

    A plain function belongs to the framework of its example inputs.
    """
    objects = [model, *(_leaves(example_inputs) if callable(model) else ())]
    packages = (
        kind.__module__.partition(".")[0] for item in objects for kind in type(item).__mro__
    )
    return next((_BY_PACKAGE[package] for package in packages if package in _BY_PACKAGE), None)


def _leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, Mapping | list | tuple):
        for item in nested.values() if isinstance(nested, Mapping) else nested:
            yield from _leaves(item)
    else:
        yield nested


def frontend_of_path(path: Path) -> str:
    """The frontend for a file that is not in our own text form."""
    if (path / "saved_model.pb").exists():
        return "tensorflow"
    return _BY_SUFFIX.get(path.suffix.lower(), "onnx")


def load(model: Any, example_inputs: tuple[Any, ...] | None = None, opaque: bool = True) -> Module:
    """Lower a model to the IR.

    `example_inputs` is for sources that must be traced. With `opaque=False`, an op that has no
    lowering is an error instead of an opaque call.
    """
    if isinstance(model, Module):
        return model
    frontend: str | None
    if isinstance(model, str | os.PathLike):
        from irtest.ir import files

        model = Path(model)
        frontend = frontend_of_path(model)
        if frontend == "onnx" and files.is_text_form(model):
            return files.read(model)
    elif (frontend := frontend_of(model, example_inputs)) is None:
        raise Error(f"cannot load a {type(model).__name__}: expected a model or a path to one")
    try:
        return import_module(f"irtest.frontends.{frontend}").load(model, example_inputs, opaque)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        extra = _EXTRAS[error.name]
        raise Error(f'this model needs {error.name}: pip install "irtest[{extra}]"') from error
