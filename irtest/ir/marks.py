"""Where `stored` and `write` may stand. They speak to a model's caller, and to nothing within."""

from __future__ import annotations

from collections.abc import Container

from irtest.base.errors import Malformed
from irtest.ir import walk
from irtest.ir.expr import Call, Constant, Expr, Function, FunctionCall, Var
from irtest.ir.op import Role
from irtest.ir.types import TensorType


def check_marks(function: Function, marked: Container[str]) -> bool:
    """Whether the function has marks. `marked` names the earlier functions that have."""
    marks: dict[Var, Call] = {}
    for binding in walk.all_bindings(function.bindings):
        expr = binding.value
        if isinstance(expr, Call) and expr.op.role is Role.STATE:
            marks[binding.var] = expr
        elif isinstance(expr, FunctionCall) and expr.function in marked:
            raise Malformed(f"{expr.function} has stored values or writes, so it cannot be called")
    if not marks:
        return False
    own = {binding.var: binding.value for binding in function.bindings}
    names = {param.name for param in function.params}
    targets: set[Expr] = {param for param in function.params if isinstance(param.type, TensorType)}
    for var, call in marks.items():
        if not function.public or var not in own:
            raise Malformed(f"{call.op.name} must stand at the top level of a public function")
        first: Expr = call.operands[0]
        while isinstance(first, Var) and isinstance(own.get(first), Var | Constant):
            first = own[first]
        if call.op.name == "write":
            if first not in targets:
                raise Malformed(f"{var.place} must write to an input or a stored value")
            continue
        label = call.attrs["label"]
        if not isinstance(first, Constant):
            raise Malformed(f"the default of {label!r} must be a constant")
        if not label or label in names:
            raise Malformed(f"a stored value needs a label that nothing else has, found {label!r}")
        names.add(label)
        targets.add(var)
    return True
