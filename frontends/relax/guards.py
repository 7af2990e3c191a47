"""Makes a kernel fail where the contents of its inputs would crash it.

TVM checks no index and no divisor. The search tries hostile integers, and one of those must not
end the process or pass stray memory off as a result.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx
from tvm.ir import prim

from irtest.frontends.relax.objects import fields_of, found_in, identity
from irtest.ir.dtypes import SHORT_NAMES, integer_range, is_integer

_DIVISIONS = (prim.Div, prim.Mod, prim.FloorDiv, prim.FloorMod)
_STATEMENTS = (tirx.BufferStore, tirx.Bind, tirx.IfThenElse, tirx.For, tirx.While, tirx.Evaluate)
_MESSAGE = "an index is out of range, or an integer division has no result"


def guarded(kernel: Any) -> Any:
    guard = _Guard(kernel.body)
    if not guard.is_needed:
        return kernel
    return kernel.with_body(tvm_ffi.structural_map(kernel.body, (_STATEMENTS, guard.statement)))


class _Guard:
    def __init__(self, body: Any) -> None:
        self._bound = {identity(node.var) for node in found_in(body, (tirx.Bind, prim.Let))}
        accesses = found_in(body, (tvm.ir.TensorLoad, tirx.BufferStore))
        suspects = [index for access in accesses for index in access.indices]
        suspects += [node.b for node in found_in(body, _DIVISIONS) if _is_integer(node)]
        self.is_needed = self._depends_on_data(suspects)

    def _depends_on_data(self, expr: Any) -> bool:
        nodes = found_in(expr, (tvm.ir.TensorLoad, tvm.ir.Var))
        return any(isinstance(n, tvm.ir.TensorLoad) or identity(n) in self._bound for n in nodes)

    def statement(self, statement: Any) -> Any:
        if isinstance(statement, tirx.For) and statement.kind == tirx.ForKind.PARALLEL:
            statement = _serial(statement)
        if not (conditions := list(self._conditions(statement))):
            return statement
        kind, message = tvm.ir.StringImm("ValueError"), tvm.ir.StringImm(_MESSAGE)
        # The class's own constructor hands the first two over in the wrong order.
        assertion = tvm_ffi.get_global_func("tirx.AssertStmt")(
            _all(conditions), kind, [message], None
        )
        return tirx.SeqStmt([assertion, statement])

    def _conditions(self, node: Any) -> Iterator[Any]:
        """What must hold for `node` to be safe. Each is safe to test if those before it hold."""
        if isinstance(node, tvm.ir.Call) and getattr(node.op, "name", "") == "prim.if_then_else":
            condition, *branches = node.args
            yield from self._conditions(condition)
            needs = [list(self._conditions(branch)) for branch in branches]
            if any(needs):
                yield tirx.if_then_else(condition, *map(_all, needs))
            return
        if isinstance(node, prim.Let):
            yield from self._conditions(node.value)
            if inner := list(self._conditions(node.body)):
                yield prim.Let(node.var, node.value, _all(inner))
            return
        for part in _parts(node):
            yield from self._conditions(part)
        if isinstance(node, tvm.ir.TensorLoad | tirx.BufferStore):
            buffer = node.buffer if isinstance(node, tirx.BufferStore) else node.source
            for index, size in zip(node.indices, buffer.ty.shape, strict=True):
                if _is_integer(index) and self._depends_on_data(index):
                    wide = index.astype("int64")
                    yield tirx.all(wide >= 0, wide < size.astype("int64"))
        elif isinstance(node, _DIVISIONS) and _is_integer(node) and self._depends_on_data(node.b):
            yield prim.NE(node.b, tirx.const(0, node.ty))
            if (least := integer_range(str(node.ty))[0]) < 0:
                overflows = (node.a, least), (node.b, -1)
                yield tirx.any(*(prim.NE(x, tirx.const(n, node.ty)) for x, n in overflows))


def _serial(loop: Any) -> Any:
    """TVM loses a failure inside a parallel loop."""
    bounds = loop.loop_var, loop.min, loop.extent
    return tirx.For(*bounds, tirx.ForKind.SERIAL, loop.body, None, loop.annotations, loop.step)


def _is_integer(expr: Any) -> bool:
    return str(expr.ty) in SHORT_NAMES and is_integer(str(expr.ty))


def _parts(node: Any) -> Iterator[Any]:
    for field in fields_of(node):
        value = field.getter(node)
        items = value if isinstance(value, tvm_ffi.Array) else [value]
        yield from filter(tvm.ir.is_prim_expr, items)


def _all(conditions: Sequence[Any]) -> Any:
    """Unlike TVM's `and`, this stops at the first that is false."""
    result = tirx.const(True, "bool")
    for condition in reversed(conditions):
        result = tirx.if_then_else(condition, result, tirx.const(False, "bool"))
    return result
