"""Makes a kernel fail where its inputs, or their sizes, would crash it.

TVM checks no index and no divisor. The search tries hostile integers and unusual sizes, and one of
those must not end the process or pass stray memory off as a result.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir, sym, tirx
from tvm.ir import prim

from irtest.frontends.relax.loops import serial
from irtest.frontends.relax.objects import fields_of, found_in, identity
from irtest.ir.dtypes import SHORT_NAMES, integer_range, is_integer

_DIVISIONS = (prim.Div, prim.Mod, prim.FloorDiv, prim.FloorMod)
_STATEMENTS = (tirx.BufferStore, tirx.Bind, tirx.IfThenElse, tirx.For, tirx.While, tirx.Evaluate)
_MESSAGE = "an index is out of range, an integer division has no result, or T.assume is wrong"


def guarded(kernel: Any) -> Any:
    """`kernel`, with an assertion before each statement that is not safe for every input."""
    guard = _Guard(kernel.body)
    if not any(map(guard.is_needed, found_in(kernel.body, _STATEMENTS))):
        return kernel
    body = tvm_ffi.structural_map(kernel.body, ((prim.And, prim.Or, prim.Select), _lazy))
    body = tvm_ffi.structural_map(body, (_STATEMENTS, guard.statement))
    # TVM loses a failure inside a parallel loop, and cannot vectorise an assertion.
    return serial(kernel.with_body(body), tirx.ForKind.PARALLEL, tirx.ForKind.VECTORIZED)


class _Guard:
    def __init__(self, body: Any) -> None:
        self._analyzer = sym.Analyzer()
        self._bind_variables(body)

    def _bind_variables(self, body: Any) -> None:
        """Tell the analyzer of the variables that have one range throughout the kernel."""
        definitions: list[tuple[Any, Any]] = []
        for node in found_in(body, (tirx.For, s_tir.SBlockRealize)):
            if isinstance(node, tirx.For):
                definitions += [
                    (node.loop_var, tvm.ir.Range.from_min_extent(node.min, node.extent))
                ]
            else:
                variables = (axis.var for axis in node.block.iter_vars)
                definitions += zip(variables, node.iter_values, strict=True)
        counts = Counter(identity(var) for var, _ in definitions)
        for var, value in definitions:
            if counts[identity(var)] == 1 and not found_in(value, tvm.ir.TensorLoad):
                self._analyzer.bind(var, value)

    def _unproved(self, *conditions: Any) -> Iterator[Any]:
        strength = sym.ProofStrength.SYMBOLIC_BOUND
        for condition in conditions:
            # The analyzer takes no account of overflow, which hostile contents do cause.
            reads_data = bool(found_in(condition, tvm.ir.TensorLoad))
            if reads_data or not self._analyzer.can_prove(condition, strength):
                yield condition

    def is_needed(self, statement: Any) -> bool:
        return next(self._conditions(statement), None) is not None

    def statement(self, statement: Any) -> Any:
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
        name = getattr(node.op, "name", "") if isinstance(node, tvm.ir.Call) else ""
        if name == "prim.if_then_else":
            condition, *branches = node.args
            yield from self._conditions(condition)
            needs = []
            for holds, branch in zip((condition, prim.Not(condition)), branches, strict=True):
                with self._analyzer.constraint_scope(holds):
                    needs.append(list(self._conditions(branch)))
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
        if name == "tirx.assume":
            yield node.args[0]
        elif isinstance(node, tvm.ir.TensorLoad | tirx.BufferStore):
            buffer = node.buffer if isinstance(node, tirx.BufferStore) else node.source
            for index, size in zip(node.indices, buffer.ty.shape, strict=True):
                if _is_integer(index):
                    wide = index.astype("int64")
                    yield from self._unproved(wide >= 0, wide < size.astype("int64"))
        elif isinstance(node, _DIVISIONS) and _is_integer(node):
            yield from self._unproved(prim.NE(node.b, tirx.const(0, node.ty)))
            least = integer_range(str(node.ty))[0]
            if least < 0 and list(self._unproved(node.b >= 0)):
                overflows = (node.a, least), (node.b, -1)
                yield tirx.any(*(prim.NE(x, tirx.const(n, node.ty)) for x, n in overflows))


def _lazy(choice: Any) -> Any:
    """TVM's own kernels load out of range where the value is not used, which is then no fault."""
    if isinstance(choice, prim.Select):
        parts = choice.condition, choice.true_value, choice.false_value
    elif isinstance(choice, prim.And):
        parts = choice.a, choice.b, tirx.const(False, "bool")
    else:
        parts = choice.a, tirx.const(True, "bool"), choice.b
    is_scalar = str(parts[0].ty) == "bool"
    return tirx.if_then_else(*parts) if is_scalar and found_in(parts, tvm.ir.TensorLoad) else choice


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
