"""The ways out of the IR and back. Each takes a module, and a folder for its files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from irtest.codegen import emit, save_onnx
from irtest.frontends import load
from irtest.ir import Function, Module, files
from irtest.passes import inline_functions
from irtest.passes.state import carried_through


def _through_builder(module: Module, folder: Path) -> Module:
    source = emit(module, "builder", weights=folder / "weights.safetensors")
    defined: dict[str, Any] = {}
    exec(compile(source, "<emitted builder source>", "exec"), defined)
    return defined["build"]()


def _through_text(module: Module, folder: Path) -> Module:
    files.write(module, folder / "model.irt")
    return files.read(folder / "model.irt")


def _through_onnx(module: Module, folder: Path) -> Module:
    def travel(at: int, function: Function) -> Module:
        path = folder / f"model{at}.onnx"
        save_onnx(module, path, function=function.name)
        _check_onnx(path)
        return load(path)

    return _one_at_a_time(module, travel)


def _check_onnx(path: Path) -> None:
    """ONNX's checker wants the rank of each input and output, which runtimes can do without."""
    import onnx

    model = onnx.load(path, load_external_data=False)
    for item in (*model.graph.input, *model.graph.output):
        if item.type.HasField("tensor_type"):
            item.type.tensor_type.shape.SetInParent()
    # The copy lies beside the model, where the checker looks for external data.
    ranked = path.with_suffix(".ranked.onnx")
    ranked.write_bytes(model.SerializeToString())
    onnx.checker.check_model(ranked)


def _through_torch(module: Module, folder: Path) -> Module:
    from irtest.codegen.torch import through_torch

    travel = partial(carried_through, through_torch)
    if len(module.public) == 1:
        return travel(module)
    inlined = inline_functions(module)
    return _one_at_a_time(inlined, lambda _, function: travel(Module((function,))))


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
