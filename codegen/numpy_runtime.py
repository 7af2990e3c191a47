"""Runs a module by compiling its NumPy source."""

from __future__ import annotations

from collections.abc import Callable

from irtest.codegen.generated import Generated
from irtest.codegen.numpy_folding import FoldingWriter
from irtest.codegen.request import Request
from irtest.ir import Module, RunError, Var, limits, walk
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.op import Value
from irtest.ops.evaluator import describe


def prepare(request: Request) -> Callable[..., Value]:
    request.refuse_option("numpy")
    generated = Generated(request.module, FoldingWriter)
    function = generated.function(request.function.name)

    def run(*arguments: Value) -> Value:
        try:
            return [function(*arguments)]
        except RunError as error:
            error.at = error.at or generated.failing_value(error)
            raise
        except KERNEL_FAILURES as error:
            var = generated.failing_value(error)
            raise RunError(f"{_describe(var, request.module)} failed: {error}", var) from error
        except MemoryError as error:
            where = _describe(generated.failing_value(error), request.module)
            raise limits.out_of_memory(where) from error

    return run


def _describe(var: Var | None, module: Module) -> str:
    if var is None:
        return "computing the result"
    bindings = (b for function in module.functions for b in walk.all_bindings(function.bindings))
    return describe(var, next(binding.value for binding in bindings if binding.var is var))
