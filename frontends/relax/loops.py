"""The loops of a kernel: how to run them on one thread, and how much work they are."""

from __future__ import annotations

from typing import Any

import tvm_ffi
from tvm import tirx

from irtest.frontends.relax.objects import found_in

# For a plain CPU, TVM converts each half-precision number by a function call.
_PER_TRIP, _PER_EMULATED_TRIP = 1e-3, 2e-2


def serial(kernel: Any, *kinds: Any) -> Any:
    """`kernel`, with plain loops for those of these kinds."""

    def rewrite(loop: Any) -> Any:
        if loop.kind not in kinds:
            return loop
        bounds = loop.loop_var, loop.min, loop.extent
        return tirx.For(*bounds, tirx.ForKind.SERIAL, loop.body, None, loop.annotations, loop.step)

    return kernel.with_body(tvm_ffi.structural_map(kernel.body, (tirx.For, rewrite)))


def off_the_gpu(kernel: Any) -> Any:
    """Threads that share no memory of their own can run one after another."""
    scopes = {str(type_.storage_scope) for type_ in found_in(kernel, tirx.BufferType)}
    if any(scope.startswith(("shared", "warp")) for scope in scopes):
        return kernel
    return serial(kernel, tirx.ForKind.THREAD_BINDING)


def work_of(kernel: Any) -> float:
    """The least that a call costs, in the units of `deadline.spend`."""
    dtypes = {str(type_.dtype) for type_ in found_in(kernel, tirx.BufferType)}
    is_emulated = not dtypes.isdisjoint(("float16", "bfloat16"))
    return trip_count(kernel.body) * (_PER_EMULATED_TRIP if is_emulated else _PER_TRIP)


def trip_count(statement: Any) -> int:
    """How often the innermost bodies run at least. A symbolic extent counts as 1."""
    counts: list[int] = []

    def visit(loop: Any) -> Any:
        extent = loop.extent.value if isinstance(loop.extent, tirx.IntImm) else 1
        counts.append(extent * trip_count(loop.body))
        return tvm_ffi.WalkResult.SKIP

    tvm_ffi.structural_walk(statement, (tirx.For, visit), order="pre")
    return sum(counts) or 1
