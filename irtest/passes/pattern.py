"""Patterns over a graph, and rules made of them.

>>> x = wildcard("x")
>>> @rewrite(op("log", op("exp", x)), exact=False)
... def log_of_exp(b, match):
...     return match["x"]
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from attrs import evolve, field, frozen

from irtest.base.errors import Error, TypeMismatch
from irtest.ir import Atom, Call, Expr, TensorType, TupleItem, Var, types
from irtest.ir.dtypes import Array
from irtest.ir.op import Attrs, Op, lookup
from irtest.ir.operand import Fact, type_of_fact
from irtest.passes.rewriter import Rewriter, Rule

_RESHAPING = ("reshape", "squeeze", "unsqueeze", "transpose")
_MAX_RESHAPING_STEPS = 8


class SearchedGraph(Protocol):
    """What a pattern is matched against."""

    def definition(self, atom: Atom) -> Expr | None: ...
    def fact(self, atom: Atom) -> Fact: ...
    def uses(self, var: Var) -> int: ...


@frozen(eq=False)
class Match:
    """What the named parts of a pattern matched. `match["x"]` is the atom called x."""

    graph: SearchedGraph
    root: Var
    """The value that the whole pattern matched. A replacement cannot read it."""
    root_expr: Expr
    atoms: Mapping[str, Atom] = field(factory=dict)
    inner: tuple[Var, ...] = ()
    """The values that `op` and `item` patterns matched, the root included."""

    def __getitem__(self, name: str) -> Atom:
        if name not in self.atoms:
            named = ", ".join(self.atoms) or "nothing"
            raise Error(f"no part of the pattern called {name!r} has matched; it has named {named}")
        return self.atoms[name]

    def __contains__(self, name: str) -> bool:
        return name in self.atoms

    def definition(self, atom: Atom) -> Expr | None:
        return self.root_expr if atom is self.root else self.graph.definition(atom)

    def call(self, name: str = "") -> Call:
        """The call that the named part matched, or the whole pattern."""
        found = self.definition(self[name] if name else self.root)
        if not isinstance(found, Call):
            raise Error(f"the part of the pattern called {name!r} has not matched an op")
        return found

    def value(self, name: str) -> Array:
        """The contents of the constant that the named part matched."""
        found = constant_value(self.graph, self[name])
        if found is None:
            raise Error(f"the part of the pattern called {name!r} has not matched a constant")
        return found

    def type(self, name: str) -> TensorType:
        found = self[name].type
        if not isinstance(found, TensorType):
            raise Error(f"the part of the pattern called {name!r} has matched a tuple")
        return found


Matcher: TypeAlias = Callable[[Atom, Match], Iterator[Match]]


@frozen(eq=False)
class Pattern:
    """A set of subgraphs. Make one with `op`, `item`, `wildcard` and `constant`."""

    matcher: Matcher
    """Gives every way to extend a match so that the pattern matches an atom."""
    roots: tuple[str, ...] = ()
    """The ops that a match may end in; empty if it may end in anything."""

    def __or__(self, other: Pattern) -> Pattern:
        """This pattern or, failing that, the other."""
        second = _as_pattern(other)

        def either(atom: Atom, match: Match) -> Iterator[Match]:
            yield from self.matcher(atom, match)
            yield from second.matcher(atom, match)

        return Pattern(either, (*self.roots, *second.roots) if self.roots and second.roots else ())

    def named(self, name: str) -> Pattern:
        """Give what this matches a name. One name used twice must match the same value twice."""

        def naming(atom: Atom, match: Match) -> Iterator[Match]:
            for found in self.matcher(atom, match):
                if name not in found:
                    yield evolve(found, atoms={**found.atoms, name: atom})
                elif found[name] == atom:
                    yield found

        return Pattern(naming, self.roots) if name else self

    def where(self, predicate: Callable[[Match], bool]) -> Pattern:
        """Match only if `predicate` holds of this part and of those before it."""
        return self._filtered(lambda atom, match: predicate(match))

    def used_once(self) -> Pattern:
        """Match only a value that nothing else reads."""
        return self._filtered(lambda x, match: not isinstance(x, Var) or match.graph.uses(x) <= 1)

    def of_type(self, dtype: str | None = None, rank: int | None = None) -> Pattern:
        """Match only a tensor of this dtype and rank, each where it is given."""

        def fits(atom: Atom, match: Match) -> bool:
            found = atom.type
            if not isinstance(found, TensorType):
                return False
            return dtype in (None, found.dtype) and rank in (None, found.rank)

        return self._filtered(fits)

    def _filtered(self, test: Callable[[Atom, Match], bool]) -> Pattern:
        def filtering(atom: Atom, match: Match) -> Iterator[Match]:
            return (found for found in self.matcher(atom, match) if test(atom, found))

        return Pattern(filtering, self.roots)

    def matches(self, graph: SearchedGraph, root: Var, expr: Expr) -> Iterator[Match]:
        """Every way in which the pattern matches `root`, whose definition is `expr`."""
        return self.matcher(root, Match(graph, root, expr))


def wildcard(name: str = "") -> Pattern:
    """Matches any value."""
    return Pattern(lambda atom, match: iter([match])).named(name)


def constant(name: str = "", value: float | None = None) -> Pattern:
    """Matches a constant, also behind reshapes; with `value`, one that holds only that number."""

    def matcher(atom: Atom, match: Match) -> Iterator[Match]:
        found = constant_value(match.graph, atom)
        if found is not None and (value is None or _holds_only(found, value)):
            yield match

    return Pattern(matcher).named(name)


def _holds_only(array: Array, number: float) -> bool:
    if array.dtype.kind in "biuO":
        return bool(array.size and (array == number).all())
    with np.errstate(over="ignore"):
        return array.size > 0 and array.tobytes() == np.full_like(array, number).tobytes()


def constant_value(
    graph: SearchedGraph, atom: Atom, steps: int = _MAX_RESHAPING_STEPS
) -> Array | None:
    fact, call = graph.fact(atom), graph.definition(atom)
    if isinstance(fact, tuple):
        return None
    if fact.value is not None:
        return fact.value
    if not steps or not isinstance(call, Call) or call.op.name not in _RESHAPING:
        return None
    arrays = [constant_value(graph, operand, steps - 1) for operand in call.operands]
    return None if any(array is None for array in arrays) else call.op(*arrays, **call.attrs)


def op(which: Op | str, /, *operands: Pattern | float, **attrs: Any) -> Pattern:
    """Matches a call of an op. A commutative op matches in either order.

    A number stands for a constant. An attribute is matched by a value or by a predicate; those that
    are left out match anything.
    """
    record = lookup(which) if isinstance(which, str) else which
    parts = list(map(_as_pattern, operands))
    if not record.variadic and len(parts) != len(record.operand_names):
        takes = ", ".join(record.operand_names)
        raise Error(f"a pattern for {record.name} needs the operands ({takes}), not {len(parts)}")
    if unknown := sorted(attrs.keys() - record.attr_names):
        takes = ", ".join(record.attr_names) or "none"
        raise Error(f"{record.name} has no attribute {unknown[0]!r}; it takes {takes}")
    fixed = Attrs({name: wanted for name, wanted in attrs.items() if not callable(wanted)})
    tests = {name: wanted for name, wanted in attrs.items() if callable(wanted)}

    def matcher(atom: Atom, match: Match) -> Iterator[Match]:
        call = match.definition(atom)
        if not isinstance(call, Call) or call.op is not record or len(call.operands) != len(parts):
            return
        if any(call.attrs[name] != wanted for name, wanted in fixed.items()):
            return
        if not all(test(call.attrs[name]) for name, test in tests.items()):
            return
        for order in (call.operands, call.operands[::-1])[: 1 + record.commutative]:
            yield from _match_all(parts, order, _entered(match, atom))

    return Pattern(matcher, (record.name,))


def item(pattern: Pattern, index: int) -> Pattern:
    """Matches one item of a tuple that `pattern` matches."""

    def matcher(atom: Atom, match: Match) -> Iterator[Match]:
        found = match.definition(atom)
        if isinstance(found, TupleItem) and found.index == index:
            yield from pattern.matcher(found.value, _entered(match, atom))

    return Pattern(matcher, ("<item>",))


def _entered(match: Match, atom: Atom) -> Match:
    assert isinstance(atom, Var)
    return evolve(match, inner=(*match.inner, atom))


def _match_all(parts: list[Pattern], atoms: tuple[Atom, ...], match: Match) -> Iterator[Match]:
    if not parts:
        yield match
        return
    for found in parts[0].matcher(atoms[0], match):
        yield from _match_all(parts[1:], atoms[1:], found)


def _as_pattern(part: Pattern | float) -> Pattern:
    if isinstance(part, int | float):
        return constant(value=part)
    if not isinstance(part, Pattern):
        raise Error(f"expected a pattern or a number, found {part!r:.80}; try wildcard(name)")
    return part


Replace: TypeAlias = Callable[[Rewriter, Match], Any]


def rewrite(pattern: Pattern, *, exact: bool = False) -> Callable[[Replace], Rule]:
    """Make `replace(builder, match)` a rule of the same name. It declines by returning `None`."""
    if "<item>" in _as_pattern(pattern).roots:
        raise Error("a rule replaces the call of an op, so its pattern cannot end in an item")

    def decorate(replace: Replace) -> Rule:
        name = replace.__name__

        def apply(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
            root = Var(name, type_of_fact(result))
            try:
                for match in pattern.matches(rewriter, root, call):
                    if (made := replace(rewriter, match)) is not None:
                        return _checked(rewriter.atom(made), root)
            except TypeMismatch as error:
                raise Error(f"the rule {name} cannot replace {call.op.name}: {error}") from error
            return None

        return Rule(name, pattern.roots, apply, exact)

    return decorate


def _checked(made: Atom, root: Var) -> Atom:
    if made is root:
        raise TypeMismatch("it returns the value that it replaces; return None to decline")
    if not types.may_fit(made.type, root.type):
        raise TypeMismatch(f"it gives {made.type} in place of {root.type}")
    return made
