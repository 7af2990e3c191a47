"""Compiles a Relax function for this CPU, and calls it on arrays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from irtest.base import deadline
from irtest.frontends.relax.guards import guarded
from irtest.frontends.relax.loops import off_the_gpu, work_of
from irtest.frontends.relax.objects import dtype_of, leaves_of
from irtest.frontends.relax.unwritten import output_counts, prefilled
from irtest.ir import CannotRun, LimitExceeded, RunError
from irtest.ir.dtypes import to_numpy
from irtest.ir.op import Value

_MAX_MESSAGE = 400


class Machine:
    """One function of a module, built by TVM's default pipeline."""

    def __init__(self, module: Any, name: str) -> None:
        function = module[name]
        self._params = [param.ty for param in function.params]
        self._result = function.ret_ty
        try:
            executable, self._work = _build(module)
            self._machine = relax.VirtualMachine(executable, tvm.cpu())
            self._run = self._machine[dict(function.attrs).get("global_symbol", name)]
        except Exception as error:
            raise CannotRun(f"TVM cannot compile the model: {summary(error)}") from error

    def __call__(self, *arguments: Value) -> tuple[Value, ...]:
        """Takes and gives the tensors of nested tuples one by one, left to right."""
        deadline.spend(self._work)
        remaining = iter(arguments)
        try:
            result = self._run(*(_to_tvm(remaining, type_) for type_ in self._params))
        except MemoryError as error:
            raise LimitExceeded("TVM ran out of memory") from error
        except Exception as error:
            raise RunError(f"TVM failed: {summary(error)}") from error
        return tuple(_from_tvm(result, self._result))


def summary(error: Exception) -> str:
    """TVM's messages may hold a whole module."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= _MAX_MESSAGE else f"{text[:_MAX_MESSAGE]}..."


def _build(module: Any) -> tuple[Any, float]:
    """The executable, and the least work that a run of it is."""
    target = tvm.target.Target("llvm")
    passes = [
        relax.transform.LambdaLift(),
        relax.backend.DispatchSampling(),
        relax.backend.DispatchSortScan(),
        relax.transform.LegalizeOps(),
        # The default pipeline does this next, and would not know a reshape that we have changed.
        relax.transform.RewriteDataflowReshape(),
    ]
    outputs, work = output_counts(module), 0.0
    with target:
        module = tvm.transform.Sequential(passes)(_for_this_cpu(module))
    for name, function in list(module.functions.items()):
        if isinstance(function, tvm.tirx.PrimFunc):
            work += work_of(function)
            kernel, count = guarded(off_the_gpu(function)), outputs.get(name.name_hint)
            module[name] = kernel if count is None else prefilled(kernel, count)
    return relax.build(module, target), work


def _for_this_cpu(module: Any) -> Any:
    """A copy in which TVM compiles the parts that are marked for another backend."""
    module = module.clone()
    for name, function in list(module.functions.items()):
        if isinstance(function, relax.Function) and "Codegen" in function.attrs:
            module[name] = function.without_attr("Codegen")
    return module


def _to_tvm(values: Iterator[Value], type_: Any) -> Any:
    if isinstance(type_, tvm.ir.TupleType):
        return tuple(_to_tvm(values, item) for item in type_.fields)
    value = next(values)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if isinstance(type_, relax.ShapeType):
        return tvm_ffi.Shape(value.tolist())
    if isinstance(type_, tvm.ir.PrimType):
        return value.item()
    # A copy: TVM wants aligned memory, and a kernel may write to its inputs.
    return tvm.runtime.tensor(np.asarray(value, order="C"))


def _from_tvm(value: Any, type_: Any) -> Iterator[Value]:
    if isinstance(type_, tvm.ir.TupleType):
        if any(True for _ in leaves_of(type_)):
            for item, item_type in zip(value, type_.fields, strict=True):
                yield from _from_tvm(item, item_type)
    elif isinstance(value, tvm.runtime.Tensor):
        yield value.numpy()
    elif isinstance(type_, relax.ShapeType):
        yield np.array(tuple(value), np.int64)
    elif isinstance(type_, tvm.ir.PrimType):
        yield np.array(value, to_numpy(dtype_of(type_)))
    else:
        yield value
