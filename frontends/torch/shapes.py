"""Turns the symbolic sizes of a program's inputs into dims."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import torch
from attrs import evolve

from irtest.ir import Attrs, Dim, Module, Sym, dims
from irtest.ir.names import Namer

# PyTorch traces as if every dynamic size were at least 2, but then accepts smaller ones.
_ASSUMED_LEAST = 2

_INPUT = re.compile(r"L\['(\w+)'\]")
_SIZE = r"[\w\[\]'.]+\.size\(\)\[\d+\]"
# Bounds and equal sizes are part of the signature. Tests for 1 and for the end only pick strides.
_STATED = re.compile(
    rf"{_SIZE} ([<>]=? \d+|== {_SIZE}|== \d+)|\d+ [<>]=? {_SIZE}|[012] <=? {_SIZE}.*"
    r"|.* != (1|9223372036854775807)"
)


class InputSizes:
    """Each symbol is named as its `Dim` was, or else after the first axis that has its size."""

    def __init__(self, inputs: Mapping[str, torch.Tensor]) -> None:
        self._dims: dict[Any, Dim] = {}
        self._namer = Namer()
        sites: list[tuple[Any, str]] = [
            (size, f"{name}_{axis}")
            for name, tensor in inputs.items()
            for axis, size in enumerate(tensor.shape)
            if isinstance(size, torch.SymInt)
        ]
        # A size like 2 * n gets a symbol of its own only if no axis is just n.
        for size, name in sorted(sites, key=lambda site: not site[0].node.expr.is_Symbol):
            if self.dim(size) is None:
                name = self._namer.fresh(_given_name(size) or name)
                self._dims[size.node.expr] = dims.symbol(name)

    def dim(self, size: Any) -> Dim:
        return size if isinstance(size, int) else self._convert(size.node.expr)

    def _convert(self, expr: Any) -> Dim:
        if expr.is_Integer:
            return int(expr)
        if expr not in self._dims and (expr.is_Add or expr.is_Mul):
            return reduce(dims.add if expr.is_Add else dims.multiply, map(self._convert, expr.args))
        return self._dims.get(expr)

    def bounds(self, ranges: Mapping[Any, Any]) -> list[tuple[str, int, int | None]]:
        """The least and the greatest size of each symbol that has a limit."""
        found = []
        for expr, dim in self._dims.items():
            if expr in ranges:
                low, high = ranges[expr].lower, ranges[expr].upper
                least = int(low) if low.is_Integer and low > _ASSUMED_LEAST else 0
                if least or high.is_Integer:
                    found.append((str(dim), least, int(high) if high.is_Integer else None))
        return found

    def multiples(self) -> Iterator[tuple[Sym, int, int]]:
        """Each symbol that stands for a size such as `2 * n + 1`, with that step and offset."""
        for expr, dim in self._dims.items():
            offset, rest = expr.as_coeff_Add()
            if (step := rest.as_coeff_Mul()[0]) > 1 and isinstance(dim, Sym):
                yield dim, int(step), int(offset)


def _given_name(size: Any) -> str | None:
    env = size.node.shape_env
    names = getattr(env, "source_name_to_debug_name", {})
    sources = env.var_to_sources.get(size.node.expr, ())
    return next((names[source.name] for source in sources if source.name in names), None)


def name_size(size: Any, name: str) -> None:
    """Name a symbol as if it had been exported as a `Dim` of this name."""
    if isinstance(size, torch.SymInt):
        env = size.node.shape_env
        for source in env.var_to_sources.get(size.node.expr, ()):
            env.source_name_to_debug_name[source.name] = name


def with_attrs(module: Module, **attrs: Any) -> Module:
    """`module` with these attributes on its one function. An empty one is removed."""
    merged = {name: value for name, value in {**module.main.attrs, **attrs}.items() if value}
    return evolve(module, functions=(evolve(module.main, attrs=Attrs(merged)),))


def unstated_guards(program: torch.export.ExportedProgram) -> list[str]:
    """What tracing came to assume of the sizes, beyond what the signature says."""
    guards = dict.fromkeys(getattr(program, "_guards_code", None) or ())
    return [guard for guard in guards if not _STATED.fullmatch(guard)]


def readable(guard: str) -> str:
    return _INPUT.sub(r"\1", guard)
