"""Fusion: ops are grouped into private functions, and compute just what they did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from irtest.ir import Atom, Binding, Body, Call, Error, Module, Role, Var, walk
from irtest.passes.grouping import FunctionGraph, Group, fuse_groups
from irtest.passes.manager import Pass, module_pass
from irtest.passes.ordering import in_order_of_need
from irtest.passes.pattern import Pattern

MAX_GROUP_SIZE = 256
_OPS_IN_A_NAME = 4


def fuse_ops_by_pattern(patterns: Mapping[str, Pattern] | Iterable[tuple[str, Pattern]]) -> Pass:
    """A pass that makes each match a composite function. Earlier patterns have first pick.

    A match is skipped if it holds a side effect, a stored value, or one that is read outside it.
    """
    try:
        named = list(patterns.items() if isinstance(patterns, Mapping) else patterns)
        valid = all(isinstance(name, str) and isinstance(p, Pattern) for name, p in named)
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise Error(
            'fuse_ops_by_pattern makes a pass from named patterns, such as {"conv_relu": '
            f'op("relu", op("conv", wildcard(), wildcard()))}}, not from {patterns!r:.80}'
        )

    def find(body: Body, graph: FunctionGraph) -> Iterator[Group]:
        places = {binding.var: at for at, binding in enumerate(body.bindings)}
        pure = (b for b in body.bindings if not walk.has_effects(b.value))
        free = {b.var: b for b in pure if not walk.is_stored(b.value)}
        for name, pattern in named:
            for root in reversed(list(free)):
                matches = pattern.matches(graph, root, free[root].value) if root in free else ()
                for match in matches:
                    inner = set(match.inner)
                    if inner and inner <= free.keys() and _is_sealed(inner, root, free, graph):
                        members = [free.pop(var) for var in sorted(inner, key=places.__getitem__)]
                        yield Group(members, f"fused_{name}", name)
                        break

    def fuse_matches(module: Module) -> Module:
        """Make each match of a pattern a composite function."""
        return fuse_groups(module, find)

    return Pass(fuse_matches, "fuse_ops_by_pattern")


def _is_sealed(
    inner: set[Var], root: Var, bindings: Mapping[Var, Binding], graph: FunctionGraph
) -> bool:
    reads = Counter(read for var in inner for read in walk.free_vars(bindings[var].value))
    return all(var is root or reads[var] == graph.uses(var) for var in inner)


@module_pass
def fuse_elementwise(module: Module) -> Module:
    """Group connected elementwise ops, and one op that produces an operand for them alone."""
    return fuse_groups(module, _elementwise_groups)


class _Growing:
    """A group that grows from its result towards its operands."""

    def __init__(self) -> None:
        self.members: list[tuple[Binding, Call]] = []
        self.reads: Counter[Var] = Counter()
        """How often its elementwise members read each value."""
        self.has_producer = False


def _elementwise_groups(body: Body, graph: FunctionGraph) -> Iterator[Group]:
    groups: list[_Growing] = []
    readers: dict[Var, _Growing] = {}
    # Which of two producers joins a group must not depend on the order of the bindings.
    for binding in reversed(in_order_of_need(body.bindings, body.result)):
        call, group = binding.value, readers.get(binding.var)
        if not isinstance(call, Call) or not _can_fuse(binding.var, call, graph):
            continue
        if (
            group is None
            or group.reads[binding.var] != graph.uses(binding.var)
            or len(group.members) == MAX_GROUP_SIZE
            or (group.has_producer and not call.op.elementwise)
        ):
            group = _Growing()
            groups.append(group)
        group.members.append((binding, call))
        if call.op.elementwise:
            operands = walk.free_vars(call)
            group.reads.update(operands)
            readers.update(dict.fromkeys(operands, group))
        else:
            group.has_producer = True
    for group in groups:
        if len(group.members) > 1:
            bindings, calls = zip(*reversed(group.members), strict=True)
            name = "_".join(["fused", *(call.op.name for call in calls[:_OPS_IN_A_NAME])])
            yield Group(bindings, name, "elementwise")


def _can_fuse(var: Var, call: Call, graph: FunctionGraph) -> bool:
    """Shape arithmetic stays outside, where type inference can follow it."""

    def holds_sizes(atom: Atom) -> bool:
        fact = graph.fact(atom)
        if isinstance(fact, tuple) or not isinstance(atom, Var):
            return False
        return fact.partial is not None or (fact.value is not None and fact.dtype.startswith("int"))

    structure = () if call.op.elementwise else (call.operands[at] for at in call.op.domains)
    return call.op.role not in (Role.OPAQUE, Role.STATE) and not any(
        map(holds_sizes, (var, *structure))
    )
