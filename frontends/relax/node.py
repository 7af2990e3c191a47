"""What a lowering rule sees of one call, and the table of rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import tvm
from attrs import frozen

from irtest.frontends.common.node import RuleTable, SourceNode, Unsupported
from irtest.frontends.relax import fallback
from irtest.frontends.relax.builder import FunctionBuilder
from irtest.frontends.relax.objects import attributes_of, lower_type, plain
from irtest.ir import Atom, Dim, TypeMismatch, types
from irtest.ir.dims import Known
from irtest.ir.dtypes import ANY, is_float

if TYPE_CHECKING:
    from irtest.frontends.relax.scope import RelaxScope

_OWN_FUNCTIONS = ("vm.builtin.", "runtime.TVMTensor", "relax.run.")


@frozen
class RelaxRule:
    """`lower(node, *arguments)` gives the call's value."""

    lower: Callable[..., Any]
    values: int | None = None
    """How many arguments it gets as atoms. The others are numbers, and stay TVM's expressions."""
    ignores: str = ""
    """The attributes that do not change what the op gives."""
    is_typed: bool = False
    """Whether a call may have type arguments, which then only declare its result."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.lower)


RULES = RuleTable(RelaxRule)
"""By the op's name without `relax.`, or by the name of one of the VM's own packed functions."""
lowers, rule = RULES.lowers, RULES.add


def name_and_arguments(call: Any) -> tuple[str, list[Any]]:
    """What a call's rule would be called, and what it gets."""
    target, arguments = call.op, list(call.args)
    name = str(target.name).removeprefix("relax.") if isinstance(target, tvm.ir.Op) else ""
    if name == "call_pure_packed":
        target, *arguments = arguments
    elif name == "call_builtin_with_ctx" and isinstance(arguments[1], tvm.ir.Tuple):
        target, arguments = arguments[0], list(arguments[1].fields)
    if isinstance(target, tvm.relax.ExternFunc):
        symbol = plain(target.global_symbol)
        name = symbol if symbol.startswith(_OWN_FUNCTIONS) else ""
    return name, arguments


def lower_call(scope: RelaxScope, call: Any) -> Atom:
    """Lower the call of an op by its rule, or else make it opaque."""
    try:
        with scope.b.attempt():
            return RelaxNode(scope, call).lower()
    except (Unsupported, TypeMismatch) as error:
        return fallback.opaque(scope, call, str(error))


class RelaxNode(SourceNode):
    """One call being lowered. It records which attributes its rule reads."""

    b: FunctionBuilder

    def __init__(self, scope: RelaxScope, call: Any) -> None:
        self.scope, self.call, self.sizes = scope, call, scope.sizes
        super().__init__(scope.b)
        self.name, self._arguments = name_and_arguments(call)
        self._attributes = attributes_of(call.attrs)
        self._unread = set(self._attributes)
        self._types: dict[int, Any] = {}

    def lower(self) -> Atom:
        if self.name not in RULES:
            raise Unsupported("only TVM can run it")
        rule, given = RULES[self.name], self._arguments
        self.require(rule.is_typed or not self.call.ty_args, "it has type arguments")
        try:
            rule.signature.bind(self, *given)
        except TypeError:
            raise Unsupported(f"it has {len(given)} arguments") from None
        values = list(map(self.scope.value, given[: rule.values]))
        self._types = {id(value): expr.ty for value, expr in zip(values, given, strict=False)}
        result = self.b.atom(rule.lower(self, *values, *given[len(values) :]))
        unread = self._unread.difference(rule.ignores.split())
        self.require(not unread, f"the attribute {min(unread, default='')} is unknown")
        declared = lower_type(self.call.ty, self.sizes.dim)
        # This catches a rule that reads its op differently from TVM.
        agrees = types.may_fit(result.type, declared)
        self.require(agrees, f"TVM gives {declared}, not {result.type}")
        return result

    def attr(self, name: str) -> Any:
        self.require(name in self._attributes, f"it lacks the attribute {name}")
        self._unread.discard(name)
        return plain(self._attributes[name])

    def coefficient(self, name: str, x: Atom) -> float:
        """A float attribute, rounded as the kernel for `x` holds it."""
        value = self.attr(name)
        return value if self.b.operand(x).dtype == "float64" else float(np.float32(value))

    def dtype(self, x: Atom) -> str:
        dtype = self.b.operand(x).dtype
        self.require(dtype != ANY, "the dtype of an argument is unknown")
        return dtype

    def floating(self, x: Atom) -> Atom:
        """`x`, for a rule that applies only to floats."""
        self.require(is_float(self.dtype(x)), f"it is given {self.dtype(x)}")
        return x

    def shape(self, x: Atom) -> tuple[Known, ...]:
        """The sizes of an argument, or of another value where the IR knows them."""
        found: Sequence[Dim] | None = self.sizes.of_type(self._types.get(id(x)))
        return tuple(self._known(self.b.operand(x).shape if found is None else found))

    def result_shape(self) -> list[Known]:
        return self._known(self.sizes.of_type(self.call.ty))

    def _known(self, shape: Sequence[Dim] | None) -> list[Known]:
        if shape is None or None in shape:
            raise Unsupported("a shape is only known at run time")
        return [size for size in shape if size is not None]

    def reshape(self, x: Atom, shape: Sequence[Dim]) -> Atom:
        return self.op.reshape(x, self.sizes.vector(shape))

    def transpose(self, x: Atom, perm: Sequence[int]) -> Atom:
        """`x` in another layout, for a transpose that an op implies."""
        return x if list(perm) == sorted(perm) else self.op.transpose(x, perm=tuple(perm))
