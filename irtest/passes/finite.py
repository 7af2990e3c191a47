"""Drops the side of a clip that would only make an infinity finite, where none is to be expected.

ONNX's `Clip` is bounded by the largest finite number on a side that it is not given. That tells it
from `relu` or `minimum` only on an infinity: behind `log`, say, but not behind a matrix product.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from irtest.ir import (
    Atom,
    Binding,
    Call,
    Constant,
    Expr,
    Function,
    Module,
    Role,
    TensorType,
    Var,
    walk,
)
from irtest.ir.dtypes import float_format, is_float
from irtest.ir.op import ARITHMETIC, lookup
from irtest.passes.rebuild import map_bindings, map_bodies, map_functions

Definitions = Mapping[Var, Expr]

_UNBOUNDED = ("atanh", "cosh", "cumprod", "exp", "expm1", "log", "log1p", "reduce_prod", "sinh")
# An infinity comes out of these as a finite number, or mixed with other numbers into NaN.
_ABSORBING = (
    *("atan", "conv", "conv_transpose", "cos", "einsum", "erf", "layer_norm", "matmul"),
    *("sigmoid", "sign", "sin", "softmax", "tanh"),
)
_WIDE = ("bfloat16", "float32", "float64")


def open_idle_bounds(module: Module) -> Module:
    """The same on finite inputs, short of an overflow in a dtype of float32's range or more."""
    opened = map_functions(module, _opened)
    return module if opened.functions == module.functions else opened


def _opened(function: Function) -> Function:
    bindings = list(walk.all_bindings(function.bindings))
    if not any(_widest_side(binding.value) for binding in bindings):
        return function
    definitions = {binding.var: binding.value for binding in bindings}
    finite: set[Var] = set()

    def reopen(binding: Binding) -> Binding:
        call, side = binding.value, _widest_side(binding.value)
        if not side or not isinstance(call, Call):
            return binding
        if _may_be_infinite(call.operands[0], definitions, finite):
            return binding
        op = lookup("minimum" if side == 1 else "maximum")
        return Binding(
            binding.var, Call(op, (call.operands[0], call.operands[3 - side]), op.defaults)
        )

    return map_bodies(function, lambda body: map_bindings(body, reopen))


def _widest_side(expr: Expr) -> int:
    """The position of a clip's bound that is the largest number, if just one is; else 0."""
    if not isinstance(expr, Call) or expr.op.name != "clip":
        return 0
    low, high = (
        isinstance(bound, Constant)
        and is_float(bound.type.dtype)
        and bound.data.ndim == 0
        and float(bound.data) == sign * float_format(bound.type.dtype).largest
        for bound, sign in zip(expr.operands[1:], (-1, 1), strict=True)
    )
    return 0 if low == high else 1 + high


def _dtype(atom: Atom) -> str:
    return atom.type.dtype if isinstance(atom.type, TensorType) else ""


def _may_be_infinite(start: Atom, definitions: Definitions, finite: set[Var]) -> bool:
    """`finite` holds the values that earlier searches have cleared."""
    pending, seen = [start], set()
    while pending:
        atom = pending.pop()
        if _dtype(atom) and not is_float(_dtype(atom)):
            continue
        if isinstance(atom, Constant) and np.isinf(atom.data).any():
            return True
        if not isinstance(atom, Var) or atom in seen or atom in finite or atom not in definitions:
            continue
        seen.add(atom)
        expr = definitions[atom]
        if isinstance(expr, Call) and _makes_infinities(expr, _dtype(atom), definitions):
            return True
        if not isinstance(expr, Call) or expr.op.name not in _ABSORBING:
            results = [body.result for body in walk.bodies_of(expr)]
            pending += walk.flatten([*walk.operands_of(expr), *results])
    finite |= seen
    return False


def _makes_infinities(call: Call, dtype: str, definitions: Definitions) -> bool:
    name, operands = call.op.name, call.operands
    if name == "cast":
        source = _dtype(operands[0])
        return source != dtype and (source == "float64" or dtype not in _WIDE) and source != "bool"
    if call.op.role in ARITHMETIC and dtype not in _WIDE:
        return call.op.role is not Role.SATURATES
    if name in ("divide", "reciprocal"):
        return not _avoids_zero(operands[-1], definitions)
    if name == "power":
        exponent = _constant(operands[1], definitions)
        return exponent is None or bool((exponent.data < 0).any())
    return name in _UNBOUNDED


def _constant(atom: Expr | None, definitions: Definitions) -> Constant | None:
    while isinstance(atom, Var):
        atom = definitions.get(atom)
    return atom if isinstance(atom, Constant) else None


def _avoids_zero(divisor: Atom, definitions: Definitions) -> bool:
    """Whether it is a constant without zeros, or has the guard that a norm's divisor has."""
    expr: Expr | None = divisor
    while isinstance(expr, Var) or (isinstance(expr, Call) and expr.op.name in ("sqrt", "expand")):
        expr = definitions.get(expr) if isinstance(expr, Var) else expr.operands[0]
    if isinstance(expr, Call) and expr.op.name in ("add", "maximum", "clip"):
        guards = (_constant(atom, definitions) for atom in expr.operands[:2])
        return any(guard is not None and (guard.data > 0).all() for guard in guards)
    return isinstance(expr, Constant) and bool(expr.data.all())
