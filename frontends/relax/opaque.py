"""Runs an opaque call in TVM."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from irtest.base.errors import CannotRun
from irtest.base.wording import install_hint
from irtest.ir.op import Value
from irtest.ops.opaque_calls import Results

if TYPE_CHECKING:
    from irtest.frontends.relax.machine import Machine

_KEPT_MACHINES = 512


def run(payload: bytes, operands: Sequence[Value], results: Results) -> tuple[Value, ...]:
    machine = _compiled(payload)
    if isinstance(machine, str):
        raise CannotRun(machine)
    values = machine(*operands)
    if len(values) != len(results):
        raise CannotRun(f"TVM gave {len(values)} results for a call that has {len(results)}")
    return values


@lru_cache(_KEPT_MACHINES)
def _compiled(payload: bytes) -> Machine | str:
    """The call ready to run, or why it cannot run: finding that out is as slow as compiling."""
    try:
        import tvm
    except ImportError:
        return f"this call needs TVM; {install_hint('tvm')}"
    from irtest.frontends.relax.machine import Machine, summary
    from irtest.frontends.relax.payload import read_payload

    try:
        params, expr, kernels = read_payload(payload)
        builder = tvm.relax.BlockBuilder(tvm.IRModule(kernels))
        with builder.function("main", params, pure=False):
            builder.emit_func_output(builder.emit(expr))
        return Machine(builder.get(), "main")
    except CannotRun as error:
        return str(error)
    except Exception as error:
        return f"TVM refuses the call: {summary(error)}"
