"""Finds passes by name: ours, those of other packages, and any `module:function`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import TypeAlias

from irtest.base.wording import nearest
from irtest.ir import Error, Module
from irtest.passes import (
    batch_norm,
    cleanup,
    dataflow,
    differentiation,
    fusion,
    ordering,
    pipelines,
)
from irtest.passes.manager import Instrument, Pass, Pipeline, Transform, as_pass, run_each

ENTRY_POINT_GROUP = "irtest.passes"

Spec: TypeAlias = str | Transform | Iterable["Spec"]

BUILT_IN: Mapping[str, Pass] = {
    item.__name__: item
    for item in (
        pipelines.canonicalize,
        pipelines.fuse,
        cleanup.canonicalize_bindings,
        cleanup.eliminate_dead_code,
        cleanup.eliminate_common_subexpressions,
        cleanup.inline_functions,
        pipelines.fold_constants,
        dataflow.to_dataflow,
        dataflow.from_dataflow,
        fusion.fuse_elementwise,
        batch_norm.fold_batch_norm,
        ordering.canonical_order,
        pipelines.simplify,
        pipelines.settle_control_flow,
        *pipelines.FAMILIES,
    )
}
"""Our passes and pipelines that keep what a module computes, by name."""

OURS: Mapping[str, Pass] = {**BUILT_IN, "differentiate": Pass(differentiation.differentiate)}


def available() -> list[str]:
    """The names that `resolve` knows: ours, then those of installed packages."""
    return list(dict.fromkeys([*OURS, *sorted(_entry_points())]))


def resolve(spec: Spec) -> Pass:
    """The pass for a name, a `module:function` or a function; for several, their pipeline."""
    passes = _resolve_each(spec)
    return passes[0] if len(passes) == 1 else Pipeline(passes)


def run_passes(module: Module, passes: Spec, instruments: Iterable[Instrument] = ()) -> Module:
    """Run whatever `resolve` takes, showing every step to the instruments."""
    return run_each(module, _resolve_each(passes), instruments)


def _resolve_each(spec: Spec) -> list[Pass]:
    if isinstance(spec, str):
        return [_named(name.strip()) for name in spec.split(",") if name.strip()]
    if callable(spec) or not isinstance(spec, Iterable):
        return [as_pass(spec)]
    return [found for item in spec for found in _resolve_each(item)]


def _entry_points() -> dict[str, str]:
    """The `module:function` of each pass that an installed package offers."""
    from importlib.metadata import entry_points

    return {p.name: f"{p.module}:{p.attr}" for p in entry_points(group=ENTRY_POINT_GROUP)}


def _named(name: str) -> Pass:
    if name in OURS:
        return OURS[name]
    if ":" in name:
        return _adopted(load_object(name), name, "")
    if spec := _entry_points().get(name):
        return _adopted(load_object(spec), name, name)
    if name == fusion.fuse_ops_by_pattern.__name__:
        raise Error(f"{name} needs patterns: make the pass in Python, and name it as module:name")
    names = available()
    near = nearest(name, names)
    hint = f"did you mean {near!r}?" if near else f"the known ones are {', '.join(names)}."
    raise Error(f"unknown pass {name!r}; {hint} Name your own as module:function")


def _adopted(found: object, spec: str, name: str) -> Pass:
    if isinstance(found, Pass):
        return found
    if not callable(found):
        raise Error(f"{spec} is a {type(found).__name__}, not a function from module to module")
    return Pass(found, name)


def load_object(spec: str) -> object:
    """What `module:name` names. The module may also be a file in the current folder."""
    module, _, name = spec.rpartition(":")
    here = str(Path.cwd())
    sys.path.append(here)
    try:
        imported = import_module(module)
    except Exception as error:
        raise Error(
            f"cannot import {module!r} for {spec}: {type(error).__name__}: {error}"
        ) from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(here)]
    try:
        return reduce(getattr, name.split("."), imported)
    except AttributeError:
        raise Error(f"cannot find {spec}: the module {module!r} has no {name!r}") from None
