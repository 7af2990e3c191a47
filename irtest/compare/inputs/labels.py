"""Reads the label of a size, such as "past + 1", as a hint. Runtimes bind only equal labels."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping

from irtest.ir import Dim, dims

_OPERATORS = {
    ast.Add: dims.add,
    ast.Sub: dims.subtract,
    ast.Mult: dims.multiply,
    ast.FloorDiv: dims.floordiv,
}


_LONGEST_EXPRESSION = 200


def hinted(sizes: Mapping[str, int]) -> dict[str, int]:
    """`sizes`, with each one that is labelled as a formula of the others at its value."""
    found = {label: dims.substitute(_as_formula(label, sizes), sizes) for label in sizes}
    return {
        label: n if isinstance(n, int) and n > 0 else sizes[label] for label, n in found.items()
    }


def _as_formula(label: str, names: Collection[str]) -> Dim:
    # "batch-size" is a name, even beside sizes called "batch" and "size".
    if label.isidentifier() or label.replace("-", "").isalpha() or len(label) > _LONGEST_EXPRESSION:
        return None
    try:
        return _evaluate(ast.parse(label.strip(), mode="eval").body, names)
    except (SyntaxError, ValueError):
        return None


def _evaluate(tree: ast.expr, names: Collection[str]) -> Dim:
    match tree:
        case ast.Name(name) if name in names:
            return dims.symbol(name)
        case ast.Constant(int() as number):
            return int(number)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_evaluate(left, names), _evaluate(right, names))
    return None
