"""The runtimes that can run a model, and the one calling convention that they are all given."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from irtest.codegen import signature
from irtest.codegen.request import Request, public_function
from irtest.frontends import load
from irtest.ir import CannotRun, Error, Function, TensorType, limits, types
from irtest.ir.dtypes import ANY, Array
from irtest.ir.op import Value
from irtest.ops.control import flatten
from irtest.passes.state import first_call

ENTRY_POINT_GROUP = "irtest.runtimes"

BUILT_IN = ("numpy", "onnxruntime", "torch", "tvm")


Runtime: TypeAlias = Callable[[Request], Callable[..., Any]]
"""Gives a function that takes the inputs by position and returns the outputs in order."""


@frozen(eq=False, repr=False)
class Compiled:
    """A model ready to run: takes arrays by position or by name, and gives a tuple of arrays."""

    function: Function
    runtime: str
    _run: Callable[..., Any]

    def __call__(self, /, *arrays: Any, **named: Any) -> tuple[Array, ...]:
        arguments = signature.bind(self.function, arrays, named)
        with np.errstate(all="ignore"), nullcontext() if limits.is_counting() else limits.applied():
            result = self._run(*arguments)
        declared = types.leaves(self.function.result.type)
        outputs = list(flatten(result if isinstance(result, list) else [result]))
        if len(outputs) != len(declared):
            count = f"{len(outputs)} outputs, but {self.function.name} has {len(declared)}"
            raise CannotRun(f"the runtime {self.runtime} gave {count}")
        return tuple(map(_owned, outputs, declared))

    def __repr__(self) -> str:
        return f"<{signature.describe(self.function)} compiled for {self.runtime}>"


def _owned(output: Value, declared: TensorType) -> Value:
    """An output that the caller may write to. A read-only one may be a weight or an argument."""
    if declared.dtype == ANY and not isinstance(output, np.ndarray):
        return output
    array = np.asarray(output)
    return array if array.flags.writeable else array.copy()


def compile(
    model: Any, runtime: str = "numpy", *, function: str | None = None, example_inputs: Any = None
) -> Compiled:
    """Make a model callable on arrays.

    `runtime` is "numpy", "onnxruntime", "onnxruntime:PROVIDER" or another package's. `function`
    picks one of several public functions. A call raises `RunError` where the graph refuses the
    inputs, and `CannotRun` where the runtime cannot run the graph.
    """
    name, _, option = str(runtime).partition(":")
    prepare, module = find_runtime(name), first_call(load(model, example_inputs))
    chosen = public_function(module, function)
    request = Request(model, module, chosen, option, example_inputs)
    return Compiled(chosen, runtime, prepare(request))


def _built_in(name: str) -> Runtime:
    match name:
        case "onnxruntime":
            from irtest.codegen.onnx.runtime import prepare
        case "torch":
            from irtest.codegen.torch.runtime import prepare
        case "tvm":
            from irtest.codegen.tvm.runtime import prepare
        case _:
            from irtest.codegen.numpy_runtime import prepare
    return prepare


def find_runtime(name: str) -> Runtime:
    if name in BUILT_IN:
        return _built_in(name)
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        known = ", ".join([*BUILT_IN, *sorted(installed.names - set(BUILT_IN))])
        raise Error(f"unknown runtime {name!r}; the known ones are {known}")
    try:
        return installed[name].load()
    except Exception as error:
        where = installed[name].value
        raise Error(f"cannot load the runtime {name!r} from {where}: {error}") from error
