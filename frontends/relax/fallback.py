"""Makes the opaque call for what has no lowering: kernels, side effects and rare ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import tvm
from tvm import relax

from irtest.frontends.relax.objects import (
    extents_of,
    found_in,
    identity,
    is_tensor_constant,
    leaves_of,
    lower_type,
)
from irtest.frontends.relax.payload import PayloadWriter
from irtest.frontends.relax.sizes import is_size
from irtest.ir import Atom, TupleExpr, TupleType, Type, types
from irtest.ops.opaque_calls import describe_results

if TYPE_CHECKING:
    from irtest.frontends.relax.scope import RelaxScope

_ONLY_READ = ("relax.print", "relax.assert_op")
# TVM calls some of these pure, but two allocations are not one buffer.
_HANDLE_MEMORY = ("relax.builtin.alloc", "relax.memory.alloc", "relax.memory.kill", "relax.vm.")
_IN_PLACE = ("relax.call_tir_inplace", "relax.call_inplace_packed")


def opaque(scope: RelaxScope, expr: Any, reason: str) -> Atom:
    call, label, pure = _Extraction(scope, reason), type(expr).__name__, True
    result_type, written = lower_type(expr.ty), []
    leaves = list(leaves_of(expr.ty))
    if isinstance(expr, tvm.ir.Call):
        name = str(expr.op.name) if isinstance(expr.op, tvm.ir.Op) else ""
        pure = not name.startswith(_HANDLE_MEMORY) and not _is_impure(expr)
        label = _label(scope, expr, name)
        expr = call.packed(expr) if name == "relax.call_dps_packed" else call.call(expr, pure)
        if not pure and name not in _ONLY_READ:
            written = [pair for pair in call.params if isinstance(pair[0].ty, relax.TensorType)]
    results = call.emit(label, expr, [param for param, _ in written], pure)
    count = len(results) - len(written)
    for (_, old), new in zip(written, results[count:], strict=True):
        scope.writes.record(old, new)
    typed = [_with_symbols(scope, *pair) for pair in zip(results, leaves, strict=False)]
    if label.startswith(_IN_PLACE):
        _overwrite_in_place(scope, expr, call, typed)
    return nested(iter(typed), result_type)


def _with_symbols(scope: RelaxScope, result: Atom, type_: Any) -> Atom:
    """An opaque call declares only fixed sizes; a reshape says what TVM knows of the others."""
    sizes = scope.sizes.of_type(type_) if isinstance(type_, relax.TensorType) else None
    if not sizes or scope.b.operand(result).shape == tuple(sizes):
        return result
    if any(map(scope.sizes.is_local, sizes)):
        return result
    return scope.b.op.reshape(result, sizes)


def checked_object(scope: RelaxScope, value: Atom, want: Any) -> Atom:
    """`value` if it is of the wanted kind, dtype and rank, which only TVM can tell of an object."""
    call = _Extraction(scope, "the dtype of its value is unknown")
    return call.emit("relax.match_cast", call.param(value, _sizeless(want)), [], pure=True)[0]


def _is_impure(call: Any) -> bool:
    if isinstance(call.op, tvm.ir.Op):
        return not call.op.get_attr("FPurity")
    return not getattr(call.op.ty, "purity", False)


def _label(scope: RelaxScope, call: Any, name: str) -> str:
    """The call's label. Labels are compared, so it leaves out the arbitrary name of a kernel."""
    targets = (call.op, *call.args[:1])
    externs = [str(item.global_symbol) for item in targets if isinstance(item, relax.ExternFunc)]
    if externs or name == "relax.call_py_func":
        scope.model.notes["functions that are called by name are taken to be the same"] = None
    return " ".join([name or ("relax.call_packed" if externs else "relax.call"), *externs])


def _overwrite_in_place(
    scope: RelaxScope, expr: Any, call: _Extraction, results: Sequence[Atom]
) -> None:
    is_kernel = expr.op.name == "relax.call_tir_inplace"
    arguments = expr.args[1].fields if is_kernel else expr.args[1:]
    values = {identity(param): value for param, value in call.params}
    for index, result in zip(expr.attrs.inplace_indices, results, strict=False):
        if int(index) >= 0 and identity(arguments[int(index)]) in values:
            scope.writes.record(values[identity(arguments[int(index)])], result)


def _sizeless(type_: Any) -> Any:
    if isinstance(type_, relax.TensorType):
        return relax.TensorType(dtype=type_.dtype, ndim=type_.ndim)
    return relax.ShapeType(ndim=type_.ndim) if isinstance(type_, relax.ShapeType) else type_


def nested(leaves: Iterator[Atom], type_: Type) -> Atom:
    if isinstance(type_, TupleType):
        return TupleExpr(tuple(nested(leaves, item) for item in type_.fields))
    return next(leaves)


class _Extraction:
    """Takes one expression out of its function: what it reads becomes parameters."""

    def __init__(self, scope: RelaxScope, reason: str) -> None:
        self._scope, self._reason = scope, reason
        self.params: list[tuple[Any, Atom]] = []

    def param(self, value: Atom, type_: Any) -> Any:
        if isinstance(type_, tvm.ir.TupleType):
            return tvm.ir.Tuple(list(map(self.param, self._scope.fields(value), type_.fields)))
        self.params.append((tvm.ir.Var("operand", type_), value))
        return self.params[-1][0]

    def argument(self, expr: Any) -> Any:
        """An argument in one form, whether a constant or tuple was inline or in a variable."""
        if isinstance(expr, tvm.ir.Tuple):
            return tvm.ir.Tuple(list(map(self.argument, expr.fields)))
        if isinstance(expr.ty, relax.ShapeType) and expr.ty.values is not None:
            return relax.ShapeExpr(expr.ty.values)
        is_value = isinstance(expr, tvm.ir.Var | tvm.ir.Call | tvm.ir.TupleGetItem | relax.If)
        if (is_value and not tvm.ir.is_prim_expr(expr)) or is_tensor_constant(expr):
            return self.param(self._scope.value(expr), expr.ty)
        return expr

    def call(self, call: Any, pure: bool = True) -> Any:
        target = call.op if isinstance(call.op, tvm.ir.Op) else self.argument(call.op)
        arguments = list(map(self.argument if pure else self._as_operand, call.args))
        return tvm.ir.Call(target, arguments, call.attrs, call.ty_args, ret_ty=call.ty)

    def _as_operand(self, expr: Any) -> Any:
        """A side effect sees only the value of a number, however that was computed."""
        if tvm.ir.is_prim_expr(expr) and found_in(expr, tvm.ir.Var):
            return self.param(self._scope.value(expr), expr.ty)
        return self.argument(expr)

    def packed(self, call: Any) -> Any:
        """A `call_dps_packed` whose sizes are all operands, so that binding one keeps the payload.

        It is only ever compared, so TVM need not accept it.
        """
        target, inputs = call.args
        if not isinstance(inputs, tvm.ir.Tuple):
            return self.call(call)
        results = list(leaves_of(call.ty))
        shapes = (type_.shape for type_ in results if getattr(type_, "shape", None) is not None)
        given = [self._without_sizes(x) for x in (*inputs.fields, *shapes)]
        type_ = tvm.ir.TupleType(list(map(_sizeless, results)))
        return tvm.ir.Call(call.op, [self.argument(target), *given], None, [type_], ret_ty=type_)

    def _without_sizes(self, expr: Any) -> Any:
        if isinstance(expr.ty, relax.TensorType | relax.ShapeType) or is_size(expr):
            return self.param(self._scope.value(expr), _sizeless(expr.ty))
        return self.argument(expr)

    def emit(self, label: str, expr: Any, written: Sequence[Any], pure: bool) -> list[Atom]:
        """The results, then the contents of each `written` parameter afterwards."""
        scope, params = self._scope, [*self._free_variables(expr), *self.params]
        scope.model.unlowered[label, self._reason].append(", ".join(scope.b.sources) or scope.name)
        payload = PayloadWriter(scope.model.library).write([param for param, _ in params], expr)
        given = (lower_type(leaf) for item in (expr, *written) for leaf in leaves_of(item.ty))
        results = describe_results(leaf for type_ in given for leaf in types.leaves(type_))
        operands = (value for _, value in params)
        call = scope.b.op.opaque(
            *operands, home="tvm", label=label, payload=payload, results=results, pure=pure
        )
        return scope.b.items(call)

    def _free_variables(self, expr: Any) -> list[tuple[Any, Atom]]:
        """Parameters for the symbols and shapes that no operand's type defines."""
        scope, operands = self._scope, [param for param, _ in self.params]
        extents = (extent for param in operands for extent in extents_of(param.ty) or ())
        defined = set(map(identity, (*operands, *extents)))
        mentions = [expr, expr.ty, *(param.ty for param in operands)]
        free = [var for var in found_in(mentions, tvm.ir.Var) if identity(var) not in defined]
        symbols = [var for var in free if tvm.ir.is_prim_var(var) and str(var.ty) == "int64"]
        defined.update(map(identity, symbols))
        params = [(var, scope.value(var)) for var in free if identity(var) not in defined]
        if symbols:
            shape = scope.sizes.vector(list(map(scope.sizes.dim, symbols)))
            params.insert(0, (tvm.ir.Var("symbols", relax.ShapeType(symbols)), shape))
        return params
