"""Compares a model with what a pass made of it, where the pass may mean to change the signature."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

from attrs import evolve

from irtest.base.errors import InvalidModel
from irtest.base.wording import listed
from irtest.compare import Report
from irtest.frontends import is_traced
from irtest.ir import Atom, Constant, Error, Function, Module, Var, types, walk
from irtest.ir.signatures import result_leaves
from irtest.passes.cleanup import inline_functions
from irtest.passes.rewriter import Rewriter
from irtest.testing.signatures import signature_change
from irtest.testing.stages import Version

_READINGS = 8
# TVM's name for the function that computes what was lifted out of another.
_LIFTED = "transform_params"


class Reading(NamedTuple):
    """One way to give two functions the same inputs."""

    a: Function
    b: Function
    note: str = ""


def diff_as_intended(before: Version, after: Version, options: Mapping[str, Any]) -> Report:
    """`equivalent` means: in the functions that both have, on the inputs that the result takes.

    Raises `InvalidModel` where the functions of the result do not fit each other.
    """
    if signature_change(before.module, after.module, names_outputs=False) is None:
        return before.diff(after, options)
    if is_traced(before.model, before.example_inputs):
        return _at_sizes_left(before, after, options)
    reports = []
    for a, b, notes in islice(_readings(before.module, after.module), _READINGS):
        report = _at_sizes_left(_as(before, a), _as(after, b), options)
        reports.append(evolve(report, notes=[*notes, *report.notes]) if notes else report)
        if report.verdict == "equivalent":
            break
    return min(reports, key=lambda x: ("equivalent", "inconclusive", "different").index(x.verdict))


def _as(version: Version, module: Module) -> Version:
    return version if module is version.module else Version(module, module)


def _at_sizes_left(before: Version, after: Version, options: Mapping[str, Any]) -> Report:
    report = before.diff(after, options)
    words = (word.rsplit("=", 1) for word in shlex.split(report.accept or "") if "=" in word)
    sizes = {name: tuple(map(int, x.split(":"))) if ":" in x else x for name, x in words}
    # Only sizes that the result no longer declares are meant to go, not those that it fails on.
    if not sizes or report.evidence != "interface":
        return report
    return before.diff(after, {**options, "dims": {**(options.get("dims") or {}), **sizes}})


def _readings(a: Module, b: Module) -> Iterator[tuple[Module, Module, list[str]]]:
    in_a, in_b = ({f.name: f for f in module.public} for module in (a, b))
    names = [(name, name) for name in in_a if name in in_b]
    if len(in_a) == len(in_b) == 1:
        names = list(zip(in_a, in_b, strict=True))
    flat_a, flat_b = inline_functions(a).by_name, inline_functions(b).by_name
    added = {name: flat_b[name] for name in in_b if name not in in_a}
    each, unpaired = [], in_a.keys() ^ in_b.keys()
    for fa, fb in ((flat_a[p], flat_b[q]) for p, q in names):
        lifted = _lifted_from(fa, fb, added, is_alone=len(names) == 1)
        unpaired -= {lifted.name} if lifted else set()
        each.append(list(islice(_of_functions(fa, fb, lifted), _READINGS)))
    alone = sorted(unpaired) if len(in_a) + len(in_b) > 2 else []
    if not names or not (alone or any(x.note for readings in each for x in readings)):
        yield a, b, []
        return
    for chosen in product(*each):
        notes = [f"not compared, as only one side has it: {listed(alone)}"] if alone else []
        yield (
            Module(tuple(x.a for x in chosen), a.notes),
            Module(tuple(x.b for x in chosen), b.notes),
            notes + [x.note for x in chosen if x.note],
        )


def _lifted_from(
    fa: Function, fb: Function, added: Mapping[str, Function], is_alone: bool
) -> Function | None:
    """A function that several share need not have been lifted out of all."""
    is_as_it_was = [x.name for x in fa.params] == [x.name for x in fb.params]
    shared = added.get(_LIFTED) if is_alone or not is_as_it_was else None
    return added.get(f"{fa.name}_{_LIFTED}", shared)


def _of_functions(fa: Function, fb: Function, lifted: Function | None) -> Iterator[Reading]:
    """The likeliest first."""
    if lifted is not None:
        if (composed := _after(lifted, fb, fa)) is None:
            raise InvalidModel(f"{fb.name} does not take the results of {lifted.name}")
        yield Reading(fa, composed, f"{fb.name} is given the results of {lifted.name}")
        return
    lost, gained = _only_in(fa, fb), _only_in(fb, fa)
    if len(lost) == len(gained):
        yield Reading(fa, fb)
    elif not gained:
        for bound, names in _bindings(fa, lost, fb):
            yield Reading(bound, fb, f"b has constants in the place of {names}")
        yield Reading(fa, _also_taking(fb, fa), f"b no longer takes {_names(lost)}")
    elif not lost:
        for bound, names in _bindings(fb, gained, fa):
            yield Reading(fa, bound, f"b is given a's constants as {names}")
        yield Reading(_also_taking(fa, fb), fb, f"only b takes {_names(gained)}")
    else:
        yield Reading(fa, fb)


def _only_in(function: Function, other: Function) -> list[Var]:
    names = {param.name for param in other.params}
    return [param for param in function.params if param.name not in names]


def _names(params: Iterable[Var]) -> str:
    return listed([param.name for param in params])


def _also_taking(function: Function, other: Function) -> Function:
    """An input may have been read only for its shape, or to no effect."""
    return evolve(function, params=(*function.params, *map(evolve, _only_in(other, function))))


def _bindings(
    function: Function, params: Sequence[Var], other: Function
) -> Iterator[tuple[Function, str]]:
    """`function` with constants of `other` for `params`, paired by name or else in order of use."""
    # A bound value may equal one that the function had, so what counts is that it is read more.
    own = _constants(function)
    constants = sorted(_constants(other) - own, key=own.__contains__)
    reads = [x for binding in function.bindings for x in walk.reads(binding.value)]
    reads += walk.reads(function.result)
    params = [x for x in dict.fromkeys(reads) if isinstance(x, Var) and x in params]
    choices = []
    for at, param in enumerate(params):
        fitting = [x for x in constants if types.may_fit(x.type, param.type)]
        turn = sum(earlier.type == param.type for earlier in params[:at])
        named = [constant for constant in fitting if constant.name == param.name]
        choices.append(named or fitting[turn:] + fitting[:turn])
    for chosen in islice(product(*choices), _READINGS - 1 if params else 0):
        values = dict(zip(params, chosen, strict=True))
        builder = Rewriter(inline=True)
        arguments = [values.get(x) or builder.param(x.name, x.type) for x in function.params]
        if (bound := _calling(builder, function, arguments)) is not None:
            yield bound, _names(params)


def _constants(function: Function) -> Counter[Constant]:
    return Counter(walk.constants_in(function.bindings, [function.result]))


def _after(lifted: Function, function: Function, like: Function) -> Function | None:
    """`function`, whose last inputs `lifted` computes from the last inputs of `like`."""
    kept = len(like.params) - len(lifted.params)
    if kept < 0 or kept + len(types.leaves(lifted.result.type)) != len(function.params):
        return None
    builder = Rewriter(inline=True)
    params = [builder.param(param.name, param.type) for param in like.params]
    try:
        made = builder.inline_call(lifted, params[kept:], Module((lifted,)))
    except Error:
        return None
    return _calling(builder, function, [*params[:kept], *result_leaves(builder, made)])


def _calling(builder: Rewriter, function: Function, arguments: Sequence[Atom]) -> Function | None:
    try:
        result = builder.inline_call(function, arguments, Module((function,)))
    except Error:
        return None
    return builder.function(result, function.name, function.outputs, attrs=function.attrs)
