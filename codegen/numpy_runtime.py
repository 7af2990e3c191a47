"""Runs a module by compiling its NumPy source."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any

from irtest.base.errors import Error, RunError
from irtest.codegen.constants import References
from irtest.codegen.numpy_folding import FoldingWriter
from irtest.codegen.request import Request
from irtest.codegen.source import import_lines
from irtest.ir import limits, walk
from irtest.ir.expr import Call, Module, Var
from irtest.ir.inference import KERNEL_FAILURES
from irtest.ir.op import Value

_FILE_NAME = "<irtest.compile>"


def prepare(request: Request) -> Callable[..., Value]:
    if request.option:
        raise Error(f"the numpy runtime takes no option, but got {request.option!r}")
    pool = References()
    writer = FoldingWriter(request.module, pool)
    namespace: dict[str, Any] = dict(pool.arrays)
    exec("\n".join(import_lines(writer.imports)), namespace)
    exec(compile("\n".join(writer.source.lines), _FILE_NAME, "exec"), namespace)
    function, owners = namespace[writer.functions[request.function.name]], writer.source.owners

    def failing_value(error: BaseException) -> Var | None:
        frames = traceback.walk_tb(error.__traceback__)
        found = [owners[line - 1] for frame, line in frames if frame.f_globals is namespace]
        return next((var for var in reversed(found) if var is not None), None)

    def run(*arguments: Value) -> Value:
        try:
            return [function(*arguments)]
        except RunError as error:
            error.at = error.at or failing_value(error)
            raise
        except KERNEL_FAILURES as error:
            var = failing_value(error)
            raise RunError(f"{_describe(var, request.module)} failed: {error}", var) from error
        except MemoryError as error:
            where = _describe(failing_value(error), request.module)
            raise limits.out_of_memory(where) from error

    return run


def _describe(var: Var | None, module: Module) -> str:
    if var is None:
        return "computing the result"
    bindings = (b for function in module.functions for b in walk.all_bindings(function.bindings))
    expr = next(binding.value for binding in bindings if binding.var is var)
    what = expr.op.name if isinstance(expr, Call) else type(expr).__name__.lower()
    return f"{what} at {', '.join(var.sources) or var.name}"
