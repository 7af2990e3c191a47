"""Turns whatever kind of model a user has into a `Module`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakSet

from irtest.base.errors import InvalidModel, LimitExceeded, Malformed
from irtest.base.wording import install_hint
from irtest.io.formats import MODEL_FORMATS, UNKNOWN_FORMATS, Format, misplaced
from irtest.io.model_files import ModelFile, identify
from irtest.io.reading import read_bytes
from irtest.ir import Error, Module, calls, verify

_BY_PACKAGE = {
    "onnx": "onnx",
    "onnx_ir": "onnx",
    "onnxscript": "onnx",
    "torch": "torch",
    "tensorflow": "tensorflow",
    "keras": "tensorflow",
    "tvm": "relax",
}
_RUN_CODE = {Format.PT2: ".pt2", Format.KERAS: ".keras"}
# Users rely on these being plain data, so what such a file really holds must not change that.
_RUN_NO_CODE = (".irt", ".onnx", ".onnxtxt", ".textproto", ".json", ".pb", ".npz", ".npy")
_EXTRAS = {"torch": "torch", "tensorflow": "tensorflow", "keras": "tensorflow", "tvm": "tvm"}
_SOUND: WeakSet[Module] = WeakSet()
"""The modules that we made or have verified."""


def frontend_of(model: Any, example_inputs: Any = None) -> str | None:
    """The name of the frontend for an object in memory, found without importing any framework.

    A plain function belongs to the framework of its example inputs.
    """
    objects = [model, *(_leaves(example_inputs) if callable(model) else ())]
    packages = (
        kind.__module__.partition(".")[0] for item in objects for kind in type(item).__mro__
    )
    return next((_BY_PACKAGE[package] for package in packages if package in _BY_PACKAGE), None)


def is_traced(model: Any, example_inputs: Any = None) -> bool:
    """Whether it is PyTorch code, whose sizes are those that we trace it with."""
    if frontend_of(model, example_inputs) != "torch":
        return False
    from irtest.frontends import torch

    return torch.is_traced(model, example_inputs)


def _leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, Mapping | list | tuple):
        for item in nested.values() if isinstance(nested, Mapping) else nested:
            yield from _leaves(item)
    else:
        yield nested


def load(model: Any, example_inputs: tuple[Any, ...] | None = None, opaque: bool = True) -> Module:
    """Lower a model to the IR.

    `example_inputs` is for sources that must be traced. With `opaque=False`, an op that has no
    lowering is an error instead of an opaque call.
    """
    if isinstance(model, Module):
        if model not in _SOUND:
            _check(model)
            _SOUND.add(model)
        return model
    _SOUND.add(module := _load_source(model, example_inputs, opaque))
    return module


def _check(module: Module) -> None:
    calls.check_calls(module)
    try:
        verify(module)
    except Malformed as error:
        # A module past one of our limits is not at fault.
        if isinstance(error.__cause__, LimitExceeded):
            raise error.__cause__ from None
        raise


def _load_source(model: Any, example_inputs: Any, opaque: bool) -> Module:
    if isinstance(model, str | os.PathLike):
        # A pipe can be read only once, and has no name to go by.
        is_pipe = os.path.exists(model) and Path(model).is_fifo()  # noqa: PTH110
        return (_load_pipe if is_pipe else _load_file)(Path(model), example_inputs, opaque)
    if (frontend := frontend_of(model, example_inputs)) is None:
        raise Error(f"cannot load a {type(model).__name__}: expected a model or a path to one")
    return _lower(frontend, model, example_inputs, opaque)


def _load_file(path: Path, example_inputs: Any, opaque: bool) -> Module:
    from irtest.ir import files

    path, found, reader = file = identify(path)
    if found in _RUN_CODE and path.suffix.lower() in _RUN_NO_CODE:
        raise Error(
            f"{path}: this is {found.value}. Loading one can run code, which a {path.suffix} file "
            f"never does; if you trust it, give it the suffix {_RUN_CODE[found]}"
        )
    if found not in MODEL_FORMATS | UNKNOWN_FORMATS:
        raise misplaced(path, "a model", found)
    is_folder = os.path.isdir(path)  # noqa: PTH112
    if is_folder and reader != "tensorflow":
        raise Error(f"cannot read {path}: it is a folder with no .onnx file and no saved_model.pb")
    if found is Format.UNSEEN and not is_folder:
        # Reading says why it cannot be read, with no framework to import first.
        read_bytes(path)
    if reader != "irtest":
        return _lower(reader, file, example_inputs, opaque)
    module = files.parse_file(path, read_bytes(path))
    try:
        calls.check_calls(module)
    except Error as error:
        raise type(error)(f"{path}: {error}") from None
    return module


def _load_pipe(pipe: Path, example_inputs: Any, opaque: bool) -> Module:
    from tempfile import TemporaryDirectory

    from irtest.io.writing import write_whole

    with TemporaryDirectory() as folder:
        copy = Path(folder, pipe.name)
        write_whole(copy, read_bytes(pipe))
        try:
            return _load_file(copy, example_inputs, opaque)
        except Error as error:
            kind = InvalidModel if isinstance(error, InvalidModel) else Error
            raise kind(str(error).replace(str(copy), str(pipe))) from error


def loader_of(frontend: str) -> Callable[[Any, Any, bool], Module]:
    """A frontend's `load(source, example_inputs, opaque)`. It is imported on first use."""
    match frontend:
        case "torch":
            from irtest.frontends.torch import load
        case "tensorflow":
            from irtest.frontends.tensorflow import load
        case "relax":
            from irtest.frontends.relax import load
        case _:
            from irtest.frontends.onnx import load
    return load


def _lower(frontend: str, model: Any, example_inputs: Any, opaque: bool) -> Module:
    try:
        return loader_of(frontend)(model, example_inputs, opaque)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        extra = _EXTRAS[error.name]
        what = model.path if isinstance(model, ModelFile) else "this model"
        raise Error(f"{what} needs {error.name}; {install_hint(extra)}") from error


def frontend_of_source(source: Any, example_inputs: Any) -> str | None:
    if isinstance(source, str | os.PathLike):
        return identify(source).reader
    return frontend_of(source, example_inputs)
