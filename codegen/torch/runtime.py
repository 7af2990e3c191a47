"""Runs a model in eager PyTorch, on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from irtest.codegen.generated import Generated
from irtest.codegen.request import Request, importing
from irtest.codegen.torch.target import TorchWriter
from irtest.frontends import frontend_of_source, is_traced
from irtest.ir import CannotRun, Error, LimitExceeded, RunError, Var
from irtest.ir.op import Value

_REFUSALS = (RuntimeError, ValueError, LookupError, ArithmeticError, AssertionError)
# How PyTorch says that it lacks a kernel for a dtype.
_NO_KERNEL = ("not implemented for", "not supported for", "Unsupported dtype")


def prepare(request: Request) -> Callable[..., list[Value]]:
    with importing("torch", "torch"):
        import torch
    from torch.utils._pytree import tree_map_only

    from irtest.frontends.torch import sample_of
    from irtest.frontends.torch.original import as_itself
    from irtest.frontends.torch.tensors import to_array, to_tensor

    request.refuse_option("torch")
    is_torch = frontend_of_source(request.model, request.example_inputs) == "torch"
    generated = None if is_torch else Generated(request.module, TorchWriter)
    if generated is None:
        model, examples = request.model, request.example_inputs
        if is_traced(model, examples):
            sample = sample_of(model, examples)
            model, examples = sample.model, sample.inputs
        function = as_itself(model, examples)
    else:
        function = generated.function(request.function.name)

    # A list is one value, an opaque call's sequence, and holds arrays on both sides.
    convert = partial(tree_map_only, is_leaf=lambda value: not isinstance(value, tuple))

    def run(*arguments: Value) -> list[Value]:
        try:
            with torch.no_grad():
                result = function(*convert(np.ndarray, to_tensor, arguments))
            # A result may be a view of the weights.
            return [convert(torch.Tensor, lambda x: to_array(x).copy(), result)]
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
