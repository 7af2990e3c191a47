"""Runs a model in PyTorch on the CPU, eagerly or compiled by Inductor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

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
    request.refuse_option("torch")
    return prepare_with(request, None)


def prepare_inductor(request: Request) -> Callable[..., list[Value]]:
    request.refuse_option("inductor")
    return prepare_with(request, "inductor")


def prepare_with(request: Request, backend: Any) -> Callable[..., list[Value]]:
    """`backend` is one of `torch.compile`, or `None` to run eagerly."""
    with importing("torch", "torch"):
        import torch
    from torch.utils._pytree import tree_map_only

    from irtest.frontends.torch import sample_of
    from irtest.frontends.torch.modules.compiled import strictly_compiled
    from irtest.frontends.torch.original import as_itself
    from irtest.frontends.torch.tensors import to_array, to_tensor

    compiler = backend and partial(strictly_compiled, backend=backend)
    is_torch = frontend_of_source(request.model, request.example_inputs) == "torch"
    generated = None if is_torch else Generated(request.module, TorchWriter)
    if generated is None:
        model, examples = request.model, request.example_inputs
        if is_traced(model, examples):
            sample = sample_of(model, examples)
            model, examples = sample.model, sample.inputs
        function = as_itself(model, examples, compiler=compiler)
    else:
        function = generated.function(request.function.name)
        function = compiler(function) if compiler else function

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
