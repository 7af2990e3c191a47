"""Hands a program to Inductor, or to `torch.onnx.export`."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
from torch._dynamo.exc import BackendCompilerFailed, TorchDynamoException

from irtest.base.warnings import no_warnings
from irtest.codegen import compile
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.modules.compiled import strictly_compiled
from irtest.frontends.torch.tensors import to_array, to_tensor
from irtest.fuzz.answers import Executable, Refused
from irtest.fuzz.pytorch.program import Program


def compiled(program: Program) -> Executable:
    torch.compiler.reset()
    # A campaign has a process for each core already.
    settings = {"compile_threads": 1}
    function = strictly_compiled(program, dynamic=program.has_free_sizes, options=settings)
    with torch.no_grad(), no_warnings():
        try:
            function(*program.example)
        except BackendCompilerFailed:
            raise
        except TorchDynamoException as error:
            raise Refused(f"Dynamo cannot trace it: {first_line(error)}") from None
    return program.replaced_by(function)


def exported(program: Program) -> Executable:
    with no_warnings():
        try:
            traced = torch.export.export(program, program.example)
        except Exception as error:
            raise Refused(f"torch.export cannot trace it: {first_line(error)}") from None
        try:
            result: Any = torch.onnx.export(traced, verbose=False)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            if isinstance(cause, NotImplementedError) or type(cause).__name__ == "DispatchError":
                raise Refused(f"it has no translation: {first_line(cause)}") from None
            raise
    model = result.model_proto
    # Lowered only once it is judged, as a gap in our frontend is no fault of the exporter.
    lowered = cache(lambda: compile(model))

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        return [to_tensor(x) for x in lowered()(*map(to_array, tensors))]

    return program.replaced_by(run, model)
