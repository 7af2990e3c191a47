"""Lowers what an export assumed of its sizes into checks, so the graph refuses the same ones.

A saved program keeps its guards only as Python source. That is parsed here, and never run.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from irtest.frontends.common.builder import TentativeBuilder
from irtest.frontends.torch import python_ops, scalars, values
from irtest.frontends.torch.shapes import InputSizes, readable, unstated_guards
from irtest.ir import Atom, Error, Module

_SOURCE = "a guard of the export"
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Any] = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "abs": operator.abs,
    "round": round,
    "float": torch.sym_float,
    "sym_float": torch.sym_float,
    "int": torch.sym_int,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "pow": math.pow,
    "sqrt": torch._sym_sqrt,  # type: ignore[attr-defined]
    "_sym_sqrt": torch._sym_sqrt,  # type: ignore[attr-defined]
}
# Kernels ask these to pick a layout or an index type, and compute the same either way.
_OF_KERNELS = re.compile(r"\.stride\(\)|\.storage_offset\(\)|\b(214748364[78]|\d{19})\b")


def has_guards(module: Module) -> bool:
    return any(_SOURCE in binding.var.sources for binding in module.main.bindings)


class SizeGuards:
    """`inputs` has the value of each of the program's inputs, by the name of its placeholder."""

    def __init__(
        self,
        builder: TentativeBuilder,
        program: ExportedProgram,
        sizes: InputSizes,
        inputs: Mapping[str, Any],
    ) -> None:
        self._builder, self._program, self._sizes, self._inputs = builder, program, sizes, inputs

    def lower(self) -> None:
        """Adds them to the builder's checks."""
        for guard in unstated_guards(self._program):
            if not _OF_KERNELS.search(guard):
                shown = readable(guard)
                message = f"the program was exported for sizes where {shown}"
                with self._builder.located(_SOURCE, f"cannot lower {shown}"):
                    self._builder.checks += self._checks(_parsed(guard), message)
        for dim, step, offset in self._sizes.multiples():
            message = f"the program was exported for sizes where {dim} % {step} == {offset % step}"
            with self._builder.source(_SOURCE):
                rest = (scalars.from_dim(self._builder, dim) - offset) % step
                self._builder.checks.append(self._at_most(rest, 0, message))

    def _checks(self, tree: ast.expr, message: str) -> Iterator[Atom]:
        """An order between two sizes becomes a size condition, which a search can solve."""
        match tree:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    yield from self._checks(part, message)
                return
            case ast.Compare(left, [relation], [right]):
                p, q = values.current([self._value(left), self._value(right)])
                if None not in (scalars.dim_of(p), scalars.dim_of(q)):
                    yield from (self._at_most(*x, message) for x in self._orders(relation, p, q))
                    return
        yield self._at_most(1, values.current(self._value(tree)), message)

    def _orders(self, relation: ast.cmpop, p: Any, q: Any) -> list[tuple[Any, Any]]:
        match relation:
            case ast.Eq():
                return [(p, q), (q, p)]
            case ast.NotEq():
                # It is -1 below `q`, 1 at it and 0 above, so a bisection lands on `q`.
                return [(2 * self._step(p - q + 1) - self._step(p - q) - 1, 0)]
        low, high = (p, q) if isinstance(relation, ast.Lt | ast.LtE) else (q, p)
        return [(low + int(isinstance(relation, ast.Lt | ast.Gt)), high)]

    def _step(self, size: Any) -> Any:
        """1 where `size` is positive, and else 0."""
        positive = scalars.apply(self._builder, "maximum", size, 0)
        return scalars.apply(self._builder, "minimum", positive, 1)

    def _at_most(self, low: Any, high: Any, message: str) -> Atom:
        ends = (scalars.to_atom(self._builder, x, "int64") for x in (low, high))
        return self._builder.op.require(*ends, message=message)

    def _value(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(int() | float() as number):
                return number
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._apply(_OPERATORS.get(type(op)), [left, right])
            case ast.UnaryOp(op, operand):
                return self._apply(_OPERATORS.get(type(op)), [operand])
            case ast.BoolOp(op, parts):
                return self._apply(_OPERATORS[type(op)], parts)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [_, *_] as operands):
                return self._apply(_FUNCTIONS.get(name), operands)
            case ast.Subscript(ast.Call(ast.Attribute(path, "size")), ast.Constant(int() as axis)):
                node = self._placeholder(path)
                size = node.meta["val"].shape[axis]
                dim = self._sizes.dim(size)
                assert dim is not None
                return values.number(scalars.from_dim(self._builder, dim), values.concrete(size))
        node = self._placeholder(tree)
        if node.name not in self._inputs:
            return node.meta["val"]
        number = scalars.from_atom(self._builder, self._inputs[node.name])
        return values.number(number, values.concrete(node.meta["val"]))

    def _apply(self, function: Any, operands: list[ast.expr]) -> Any:
        if function is None:
            raise Error("it calls a function that is not supported on sizes")
        first, *rest = map(self._value, operands)
        if not rest:
            return python_ops.lower(self._builder, function, [first])
        return reduce(lambda p, q: python_ops.lower(self._builder, function, [p, q]), rest, first)

    def _placeholder(self, path: ast.expr) -> torch.fx.Node:
        """A guard names an input by its path among the arguments, as in `L['batch']['mask']`."""
        if (node := _by_path(self._program).get(_normal(ast.unparse(path)))) is None:
            raise Error(f"{ast.unparse(path)} is none of the program's inputs")
        return node


def _parsed(guard: str) -> ast.expr:
    try:
        return ast.parse(guard.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise Error("it is not a Python expression") from error


def _normal(path: str) -> str:
    return re.sub(r"[\W_]+", "_", path).strip("_")


def _by_path(program: ExportedProgram) -> dict[str, torch.fx.Node]:
    """Each input, under every path that one of PyTorch's tracers may have given it."""
    pairs = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
    nodes = [node for node, spec in pairs if spec.kind is InputKind.USER_INPUT]
    found = {f"L_flat_args_{at}": node for at, node in enumerate(nodes)}
    found |= {_normal(f"L_{node.name}"): node for node in nodes}
    # A user's own container class may not support key paths.
    with suppress(Exception):
        args, kwargs = pytree.tree_unflatten(nodes, program.call_spec.in_spec)
        names = getattr(program.module_call_graph[0].signature, "forward_arg_names", None) or ()
        named = dict(zip(names, args, strict=False)) | kwargs
        paths = pytree.tree_leaves_with_path({"args": args, "kwargs": kwargs} | named)
        found |= {_normal(f"L{pytree.keystr(path)}"): node for path, node in paths}
    return found
