"""The ways out of the IR and back. Each takes a module, and a folder for its files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve

from irtest.codegen import emit, save_onnx
from irtest.frontends import load
from irtest.ir import Function, Module, files
from irtest.passes import inline_functions


def _through_builder(module: Module, folder: Path) -> Module:
    source = emit(module, "builder", weights=folder / "weights.safetensors")
    defined: dict[str, Any] = {}
    exec(compile(source, "<emitted builder source>", "exec"), defined)
    return defined["build"]()


def _through_text(module: Module, folder: Path) -> Module:
    files.write(module, folder / "model.irt")
    return files.read(folder / "model.irt")


def _through_onnx(module: Module, folder: Path) -> Module:
    from onnx.checker import check_model

    def travel(at: int, function: Function) -> Module:
        path = folder / f"model{at}.onnx"
        save_onnx(module, path, function=function.name)
        check_model(path)
        return load(path)

    return _one_at_a_time(module, travel)


def _through_torch(module: Module, folder: Path) -> Module:
    from irtest.codegen.torch import through_torch

    if len(module.public) == 1:
        return through_torch(module)
    inlined = inline_functions(module)
    return _one_at_a_time(inlined, lambda _, function: through_torch(Module((function,))))


def _one_at_a_time(module: Module, travel: Callable[[int, Function], Module]) -> Module:
    """For formats that hold a single function."""
    arrived = [travel(at, function) for at, function in enumerate(module.public)]
    if len(arrived) == 1:
        return arrived[0]
    pairs = zip(module.public, arrived, strict=True)
    return Module(tuple(evolve(back.main, name=function.name) for function, back in pairs))


ROUTES: Mapping[str, Callable[[Module, Path], Module]] = {
    "builder": _through_builder,
    "text": _through_text,
    "onnx": _through_onnx,
    "torch": _through_torch,
}
