"""What is left of a module once its spelling is taken away.

The canonical form would not do here. It also undoes what an exact pass did, so a fusion that fired
and one that missed would look the same.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from irtest import ir
from irtest.ir import dims, keys, types, walk
from irtest.ir.builder import symbol_values
from irtest.ir.text.printer import print_bindings

Number: TypeAlias = "int | tuple[Number, ...]"
"""Equal for values that are computed in the same way; a tuple has one for each field."""

_Made: TypeAlias = tuple[Hashable, ir.Binding]

_LINES_SHOWN = 6


def fingerprint_difference(a: ir.Module, b: ir.Module) -> list[str]:
    """Lines that show the ops which only one module has, or groups differently; none if alike."""
    table: dict[Hashable, int] = {}
    in_a, in_b = _Fingerprint(a, table), _Fingerprint(b, table)
    lines = [f"  - {line}" for line in in_a.beyond(in_b)]
    lines += [f"  + {line}" for line in in_b.beyond(in_a)]
    return lines or ([] if in_a.results == in_b.results else ["  they return different values"])


class _Fingerprint:
    """Every op that a module runs, known by its operands and by the function that holds it."""

    def __init__(self, module: ir.Module, table: dict[Hashable, int]) -> None:
        self._module, self._table = module, table
        self._values: dict[ir.Var, Number] = {}
        self._symbols: dict[str, ir.Dim] = {}
        self._made: list[_Made] = []
        self._effects = 0
        self.results: dict[str, Number] = {}
        for function in sorted(module.public, key=lambda function: function.name):
            sites = types.symbol_sites(param.type for param in function.params)
            self._symbols = {name: dims.symbol(str(site)) for name, site in sites.items()}
            self.results[function.name] = self._enter(function, function.name)

    def beyond(self, other: _Fingerprint) -> list[str]:
        """The first few bindings that `other` has no counterpart for."""
        spare = Counter(key for key, _ in other._made)
        extra = []
        for key, binding in self._made:
            spare[key] -= 1
            if spare[key] < 0:
                extra.append(binding)
        return print_bindings(extra[:_LINES_SHOWN])

    def _number(self, key: Hashable, type_: ir.Type) -> Number:
        number = self._table.setdefault(key, len(self._table))
        if isinstance(type_, ir.TupleType):
            return tuple(self._number((number, at), item) for at, item in enumerate(type_.fields))
        return number

    def _enter(self, body: ir.Body, place: Hashable, depth: int = 0) -> Number:
        params = [self._number((place, at), param.type) for at, param in enumerate(body.params)]
        return self._body(body, params, depth)

    def _body(self, body: ir.Body, arguments: Sequence[Number], depth: int) -> Number:
        self._values.update(zip(body.params, arguments, strict=True))
        for binding in body.bindings:
            self._values[binding.var] = self._binding(binding, depth)
        return self._atom(body.result)

    def _binding(self, binding: ir.Binding, depth: int) -> Number:
        expr = binding.value
        operands = [self._atom(atom) for atom in walk.operands_of(expr)]
        if isinstance(expr, ir.FunctionCall):
            return self._call(expr, operands, depth)
        if isinstance(expr, ir.TupleItem):
            assert isinstance(operands[0], tuple)
            return operands[0][expr.index]
        if not isinstance(expr, ir.Call) and not walk.bodies_of(expr):
            return operands[0]
        key = self._head(expr, depth), keys.operands_key(expr, self._atom)
        number = self._number(key, binding.var.type)
        self._made.append((number, binding))
        return number

    def _head(self, expr: ir.Expr, depth: int) -> Hashable:
        if not isinstance(expr, ir.Call):
            return tuple(self._enter(body, depth, depth + 1) for body in walk.bodies_of(expr))
        effect = walk.has_effects(expr)
        self._effects += effect
        return keys.head_of(expr), self._effects if effect else None

    def _call(self, call: ir.FunctionCall, arguments: Sequence[Number], depth: int) -> Number:
        callee, start, outer = self._module.by_name[call.function], len(self._made), self._symbols
        sizes = symbol_values(callee, call.operands).items()
        self._symbols = {name: dims.substitute(size, outer) for name, size in sizes}
        result = self._body(callee, arguments, depth)
        self._symbols = outer
        # A group is known by its members, since the order of its parameters is only spelling.
        members = frozenset(key for key, _ in self._made[start:])
        group = self._table.setdefault((callee.attrs, members), len(self._table))
        self._made[start:] = [((key, group), binding) for key, binding in self._made[start:]]
        return result

    def _atom(self, atom: ir.Atom) -> Number:
        if isinstance(atom, ir.Var):
            return self._values[atom]
        if isinstance(atom, ir.TupleExpr):
            return tuple(map(self._atom, atom.fields))
        if isinstance(atom, ir.ShapeExpr):
            sizes = tuple(dims.substitute(size, self._symbols) for size in atom.dims)
            return self._number(("shape", *sizes), atom.type)
        return self._number(atom, atom.type)
