"""Runs a model in eager PyTorch, on the CPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from irtest.base.errors import CannotRun, Error, LimitExceeded, RunError
from irtest.codegen.request import Request
from irtest.codegen.torch import require_torch
from irtest.frontends import frontend_of
from irtest.io.model_files import identify
from irtest.ir.expr import Var
from irtest.ir.op import Value

# How PyTorch says that it lacks a kernel for a dtype.
_NO_KERNEL = ("not implemented for", "not supported for", "Unsupported dtype")


def prepare(request: Request) -> Callable[..., list[Value]]:
    require_torch()
    import torch

    from irtest.codegen.torch.generated import Generated
    from irtest.frontends.torch.original import as_itself
    from irtest.frontends.torch.tensors import to_array, to_tensor

    if request.option:
        raise Error(f"the torch runtime takes no option, but got {request.option!r}")
    generated = None if _is_torch_model(request) else Generated(request.module)
    if generated is None:
        function = as_itself(request.model, request.example_inputs, request.module)
    else:
        function = generated.function(request.function.name)

    def tensors(value: Value) -> Any:
        if isinstance(value, tuple):
            return tuple(map(tensors, value))
        return to_tensor(value) if isinstance(value, np.ndarray) else value

    def arrays(value: Any) -> Value:
        if isinstance(value, tuple):
            return tuple(map(arrays, value))
        # A result may be a view of the weights.
        return to_array(value).copy() if torch.is_tensor(value) else value

    def run(*arguments: Value) -> list[Value]:
        try:
            with torch.no_grad():
                return [arrays(function(*tensors(arguments)))]
        except Error:
            raise
        except Exception as error:
            raise _failure(error, generated.failing_value(error) if generated else None) from error

    return run


def _is_torch_model(request: Request) -> bool:
    if isinstance(request.model, str | os.PathLike):
        return identify(request.model).reader == "torch"
    return frontend_of(request.model, request.example_inputs) == "torch"


def _failure(error: Exception, at: Var | None) -> Error:
    text = " ".join(str(error).split())[:300] or type(error).__name__
    where = "" if at is None else f" at {', '.join(at.sources) or at.name}"
    if isinstance(error, MemoryError) or "can't allocate memory" in text:
        return LimitExceeded(f"PyTorch ran out of memory{where}")
    refuses = isinstance(
        error, RuntimeError | ValueError | LookupError | ArithmeticError | AssertionError
    )
    if not refuses or isinstance(error, NotImplementedError) or any(s in text for s in _NO_KERNEL):
        return CannotRun(f"PyTorch cannot run the model{where}: {text}")
    return RunError(f"PyTorch failed{where}: {text}", at)
