"""Initializers that are also inputs: which of them can be fed, and how an export marks state."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from irtest.base.errors import InvalidModel
from irtest.frontends.onnx import signature
from irtest.ir import Atom, Call, Constant, Error, Module, Role, Var, types, walk
from irtest.ir.dtypes import is_float
from irtest.ir.op import Structure

if TYPE_CHECKING:
    from onnx import ValueInfoProto

STORED = "irtest.stored"
"""The doc string of an input that our export made of a `stored` value."""
WRITES = "irtest.writes="
"""With an input's name after it, the doc string of the output that is written to that input."""

Labels = frozenset[str]


def growing_axes(item: ValueInfoProto, default: Constant) -> tuple[int, ...]:
    """The axes that the input's declaration leaves free."""
    declared = signature.type_of(item.type)
    if not types.may_fit(default.type, declared):
        raise InvalidModel(
            f"the input {item.name!r} is declared as {declared}, but its initializer is "
            f"{default.type}"
        )
    return tuple(at for at, size in enumerate(declared.shape or ()) if not isinstance(size, int))


def feeding_most(lower: Callable[[Labels], Module], defaults: Mapping[str, Constant]) -> Module:
    """`lower(fed)` for as many of `defaults` as can be fed with no loss to the lowering."""
    fed = frozenset(defaults)
    integers = frozenset(name for name in fed if not is_float(defaults[name].type.dtype))
    while True:
        try:
            module = lower(fed)
        except Error as error:
            # A default may choose the one branch that fits the rest of the graph.
            if not fed or isinstance(error, InvalidModel):
                raise
            fed -= fed & integers or fed
            continue
        if not fed:
            return module
        sizes, by_opaque_call = _readers(module)
        # Integers tell a runtime the shapes of an opaque call's results.
        if not (needed := fed & sizes or fed & integers & _union(by_opaque_call.values())):
            break
        fed -= needed
    if not by_opaque_call:
        return module
    fixed = lower(frozenset())
    anyway = _readers(fixed)[1].keys()
    if by_opaque_call.keys() <= anyway:
        return module
    blamed = _union(labels for call, labels in by_opaque_call.items() if call not in anyway)
    for rest in (fed - blamed, fed - blamed - integers):
        if _readers(module := lower(rest))[1].keys() <= anyway:
            return module
    return fixed


def _union(sets: Iterable[Collection[str]]) -> Labels:
    return frozenset[str]().union(*sets)


def _readers(module: Module) -> tuple[Labels, dict[tuple[str, ...], Labels]]:
    """The stored values that sizes and axes come from, and those that each opaque call is given."""
    behind: dict[Atom, Labels] = {}
    # What is computed from constants, stored values and shapes alone.
    static: set[Var] = set()
    sizes: set[str] = set()
    by_opaque_call: dict[tuple[str, ...], Labels] = {}

    def labels(atoms: Iterable[Atom]) -> Labels:
        return _union(behind.get(x, ()) for x in atoms if isinstance(x, Var))

    for binding in walk.all_bindings(module.main.bindings):
        var, expr = binding.var, binding.value
        read = walk.free_vars(expr)
        if isinstance(expr, Call):
            if expr.op.name in ("stored", "shape_of"):
                static.add(var)
                behind[var] = frozenset([expr.attrs["label"]] if expr.attrs else [])
                continue
            domains = expr.op.domains.items()
            sizes |= labels(expr.operands[at] for at, it in domains if isinstance(it, Structure))
            if expr.op.role is Role.OPAQUE:
                by_opaque_call[var.sources] = labels(read)
        if static.issuperset(read):
            static.add(var)
            behind[var] = labels(read)
        elif _holds_integers(var):
            behind[var] = labels(x for x in read if _holds_integers(x))
    return frozenset(sizes), by_opaque_call


def _holds_integers(var: Var) -> bool:
    return all(leaf.dtype.startswith("int") for leaf in types.leaves(var.type))
