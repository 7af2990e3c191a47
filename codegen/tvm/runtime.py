"""Runs a model in TVM, compiled for this CPU by the default pipeline."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irtest.base.errors import CannotRun
from irtest.base.warnings import no_warnings
from irtest.codegen.onnx import to_onnx
from irtest.codegen.request import Request, importing
from irtest.frontends import frontend_of
from irtest.ir.op import Value
from irtest.ops.control import flatten


def prepare(request: Request) -> Callable[..., list[Value]]:
    request.refuse_option("tvm")
    with importing("TVM", "tvm"):
        from irtest.frontends.relax.library import as_module
        from irtest.frontends.relax.machine import Machine
    if frontend_of(request.model) == "relax":
        machine = Machine(as_module(request.model), request.function.name)
    else:
        machine = Machine(_imported(request), "main")
    return lambda *arguments: list(machine(*flatten(arguments)))


def _imported(request: Request) -> Any:
    from tvm.relax.frontend.onnx import from_onnx

    from irtest.frontends.relax.machine import summary

    model = to_onnx(request.module, function=request.function.name)
    try:
        # TVM warns of each input that it renames, which is harmless: we pass them by position.
        with no_warnings():
            return from_onnx(model)
    except Exception as error:
        raise CannotRun(f"TVM cannot import the model as ONNX: {summary(error)}") from error
