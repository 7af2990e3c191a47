"""Pairs what two models store, and makes it inputs and outputs of both."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from irtest import ops
from irtest.arrays.files import read_arrays
from irtest.base.wording import listed
from irtest.compare.options import Options
from irtest.compare.proof.interface import InterfaceMismatch, match_functions
from irtest.compare.proof.names import pair_names, paired_by_key
from irtest.ir import Atom, Binding, Builder, Call, Constant, Function, Module, Var, walk
from irtest.ir.dtypes import Array
from irtest.ir.op import Attrs
from irtest.passes import state
from irtest.passes.rebuild import map_bindings, map_functions

_SHOWN = 3

Stored = Mapping[str, Constant]


class Opened(NamedTuple):
    """Two modules without state, and the options that apply to them."""

    a: Module
    b: Module
    options: Options
    defaults: Mapping[str, Array] = {}
    """Those of the inputs that were added."""


def openings(a: Module, b: Module, options: Options) -> Iterator[Opened]:
    """The first call, with its writes as outputs; then any call, with what both store as inputs."""
    try:
        functions = match_functions(a, b)
    except InterfaceMismatch:
        functions = []
    if not any(state.has_state(function) for pair in functions for function in pair):
        yield Opened(a, b, options)
        return
    paired = [_StatePair(fa, fb, options.map) for fa, fb in functions]
    shared = {name for pair in paired for name in pair.shared}
    # A default outside the user's range is not to be tried.
    given = shared & {*_names_in(options.inputs), *options.ranges}
    yield _opened(a, b, paired, given, options)
    if options.inputs is None or options.trials:
        for fa, fb in functions:
            _check_pinned(fa, fb)
        yield from [_opened(a, b, paired, shared, options)] if shared - given else []


def _check_pinned(fa: Function, fb: Function) -> None:
    """An initializer that sets a shape cannot be fed, but a side that never reads it is wrong."""
    for reader, idler, f, other in (("a", "b", fa, fb), ("b", "a", fb, fa)):
        used = {atom.name for atom in _atoms_read(f) if isinstance(atom, Constant)}
        read = {atom for atom in _atoms_read(other) if isinstance(atom, Var)}
        unread = {_label(x) for x in filter(_is_stored, other.bindings) if x.var not in read}
        if names := [name for name in f.attrs.get("pinned", ()) if name in used & unread]:
            raise InterfaceMismatch(
                f"both take the input {listed(names, _SHOWN)}, but {reader} reads it and {idler} "
                "does not"
            )


def _atoms_read(function: Function) -> list[Atom]:
    exprs = (function.result, *(binding.value for binding in walk.live_bindings(function)))
    return [atom for expr in exprs for atom in walk.reads(expr)]


def _names_in(inputs: Any) -> set[str]:
    """The names that the given samples have."""
    if isinstance(inputs, str | os.PathLike):
        inputs = read_arrays(Path(inputs))
    if isinstance(inputs, list):
        samples = (x for x in inputs if isinstance(x, Mapping | str | os.PathLike))
        return {name for sample in samples for name in _names_in(sample)}
    return set(inputs) if isinstance(inputs, Mapping) else set()


def _opened(
    a: Module, b: Module, paired: list[_StatePair], fed: Collection[str], options: Options
) -> Opened:
    def replaced(module: Module, functions: Iterable[Function]) -> Module:
        by_name = {function.name: function for function in functions}
        return map_functions(module, lambda function: by_name.get(function.name, function))

    in_a, in_b = zip(*(pair.opened(fed) for pair in paired), strict=True)
    notes = (*b.notes, *(note for pair in paired for note in pair.notes))
    stored = {name: value.data for pair in paired for name, value in pair.defaults.items()}
    held = stored.keys() - {param.name for function in in_a for param in function.params}
    options = evolve(
        options,
        map={p: q for p, q in options.map.items() if not any(p in x.shared for x in paired)},
        ranges={name: ends for name, ends in options.ranges.items() if name not in held},
    )
    defaults = {name: value for name, value in stored.items() if name not in held}
    return Opened(replaced(a, in_a), evolve(replaced(b, in_b), notes=notes), options, defaults)


class _StatePair:
    """Two functions whose stored values have `a`'s labels: paired by name, else by role."""

    def __init__(self, fa: Function, fb: Function, explicit: Mapping[str, str]) -> None:
        self.notes: list[str] = []
        self.explicit = explicit
        told = {q: p for p, q in explicit.items()}
        fb = _relabelled(fb, told)
        roles = _by_role(fa, fb)
        self.a, self.b = fa, _relabelled(fb, roles)
        self.defaults, in_b = state.defaults(self.a), state.defaults(self.b)
        self.shared = [name for name in self.defaults if name in in_b]
        self.passed = (
            _passed(self.a, self.b, optional=False),
            _passed(self.b, self.a, optional=True),
        )
        """For each side, what it stores and the other takes as an ordinary input."""
        if roles:
            pairs = [f"{p}={q}" for q, p in roles.items()]
            self.notes.append(f"its state is matched by role: {listed(pairs, _SHOWN)}")
        kept = {*self.shared, *state.writes(self.a), *self.passed[0]}
        if lost := [name for name in self.defaults if name not in kept]:
            self.notes.append(f"it cannot be fed {listed(lost, _SHOWN)}, so a keeps the default")

    def opened(self, fed: Collection[str]) -> tuple[Function, Function]:
        a, b = self.a, self.b
        own_a, own_b = (
            {name: value for name, value in _own_state(f, other).items() if name not in passed}
            for f, other, passed in zip((a, b), (b, a), self.passed, strict=True)
        )
        in_a, in_b = ([param.name for param in function.params] for function in (a, b))
        places = pair_names(in_a, in_b, self.explicit, "inputs", [])
        partners = {in_a[p]: in_b[q] for p, q in places.items()}
        partners |= {name: name for name in (*self.shared, *own_a, *own_b)}
        writes_a, writes_b = state.writes(a), state.writes(b)
        written = {p: q for p, q in partners.items() if p in writes_a or q in writes_b}
        shared = [name for name in self.shared if name in fed]

        def side(f: Function, passed: list[str], lacks: Stored, both: Iterable[str]) -> Function:
            returned = [name for name in passed if name in state.writes(f)]
            return state.explicit(_with_stored(f, lacks), [*passed, *shared], [*returned, *both])

        return (
            side(a, self.passed[0], own_b, written),
            side(b, self.passed[1], own_a, written.values()),
        )


def _is_stored(binding: Binding) -> bool:
    return isinstance(binding.value, Call) and binding.value.op is ops.stored


def _label(binding: Binding) -> str:
    assert isinstance(binding.value, Call)
    return str(binding.value.attrs["label"])


def _relabelled(function: Function, labels: Mapping[str, str]) -> Function:
    def relabel(binding: Binding) -> Binding:
        call = binding.value
        if not isinstance(call, Call) or not _is_stored(binding) or _label(binding) not in labels:
            return binding
        attrs = Attrs({**call.attrs, "label": labels[_label(binding)]})
        return Binding(binding.var, evolve(call, attrs=attrs))

    return map_bindings(function, relabel)


def _with_stored(function: Function, defaults: Stored) -> Function:
    """State that only the other side has must stay as it is, so this side keeps it unchanged."""
    builder = Builder()
    for name, default in defaults.items():
        builder.op.stored(default, label=name, name=name)
    return evolve(function, blocks=function.blocks + builder.function(()).blocks)


def _own_state(function: Function, other: Function) -> Stored:
    """What `function` writes and `other` does not store, in the order in which it is first read."""
    defaults, written, taken = (
        state.defaults(function),
        state.writes(function),
        state.defaults(other),
    )
    labels = {binding.var: _label(binding) for binding in filter(_is_stored, function.bindings)}
    reads = (var for binding in function.bindings for var in walk.free_vars(binding.value))
    names = (labels[var] for var in reads if var in labels)
    return {name: defaults[name] for name in names if name in written and name not in taken}


def _by_role(fa: Function, fb: Function) -> dict[str, str]:
    """`a`'s names for state that `b` calls otherwise: by its last name, its default, its type."""
    in_a, in_b = _own_state(fa, fb), _own_state(fb, fa)
    keys: list[Callable[[str, Constant], Hashable]] = [
        lambda name, default: (name.rpartition(".")[2], default.type),
        lambda name, default: default,
        lambda name, default: default.type,
    ]
    found: dict[str, str] = {}
    for key in keys:
        left = {name: key(name, x) for name, x in in_b.items() if name not in found}
        right = {name: key(name, x) for name, x in in_a.items() if name not in found.values()}
        found |= paired_by_key(left, right)
    return found


def _passed(function: Function, other: Function, optional: bool) -> list[str]:
    """With `optional`, an initializer counts too: `b` may have a default that `a` has not."""
    own = _own_state(function, other)
    inputs = {param.name for param in other.params}
    named = [name for name in (state.defaults(function) if optional else own) if name in inputs]
    takes_all = len(other.params) - len(function.params) == len(own)
    return named or (list(own) if takes_all else [])
