"""Reads a formula of sizes, such as "past + 1": one that a user states, or a size's label."""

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
    """`sizes`, with each one that is labelled as a formula of the others at its value.

    That is only a hint, since runtimes bind only equal labels.
    """
    # "batch-size" is a name, even beside sizes called "batch" and "size".
    labels = (x for x in sizes if not (x.isidentifier() or x.replace("-", "").isalpha()))
    found = {label: dims.substitute(read_formula(label, sizes), sizes) for label in labels}
    return {**sizes, **{label: n for label, n in found.items() if isinstance(n, int) and n > 0}}


def read_formula(text: str, names: Collection[str]) -> Dim:
    """`None` unless it is made of `names`, whole numbers, +, -, * and //."""
    if len(text) > _LONGEST_EXPRESSION:
        return None
    try:
        return _evaluate(ast.parse(text.strip(), mode="eval").body, names)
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
