"""Runs a model in eager PyTorch, on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from irtest.codegen.generated import Generated
from irtest.codegen.request import Request
from irtest.codegen.torch import require_torch
from irtest.codegen.torch.target import TorchWriter
from irtest.frontends import frontend_of_source
from irtest.ir import CannotRun, Error, LimitExceeded, RunError, Var
from irtest.ir.op import Value

_REFUSALS = (RuntimeError, ValueError, LookupError, ArithmeticError, AssertionError)
# How PyTorch says that it lacks a kernel for a dtype.
_NO_KERNEL = ("not implemented for", "not supported for", "Unsupported dtype")


def prepare(request: Request) -> Callable[..., list[Value]]:
    require_torch()
    import torch

    from irtest.frontends.torch.original import as_itself
    from irtest.frontends.torch.tensors import to_array, to_tensor

    request.refuse_option("torch")
    is_torch = frontend_of_source(request.model, request.example_inputs) == "torch"
    generated = None if is_torch else Generated(request.module, TorchWriter)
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


def _failure(error: Exception, at: Var | None) -> Error:
    text = " ".join(str(error).split())[:300] or type(error).__name__
    where = "" if at is None else f" at {at.place}"
    if isinstance(error, MemoryError) or "can't allocate memory" in text:
        return LimitExceeded(f"PyTorch ran out of memory{where}")
    refuses = isinstance(error, _REFUSALS)
    if not refuses or isinstance(error, NotImplementedError) or any(s in text for s in _NO_KERNEL):
        return CannotRun(f"PyTorch cannot run the model{where}: {text}")
    return RunError(f"PyTorch failed{where}: {text}", at)
