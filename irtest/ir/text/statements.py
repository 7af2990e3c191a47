"""What a statement of the text form names, and which one gives a body its result."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from irtest.ir.names import Hint
from irtest.ir.text import syntax
from irtest.ir.text.literals import implied_sources
from irtest.ir.text.syntax import fail

Ending = ast.Return | ast.Assign | ast.AnnAssign


def plain_arguments(node: ast.FunctionDef) -> list[ast.arg]:
    args = node.args
    if args.posonlyargs or args.vararg or args.kwonlyargs or args.kwarg or args.defaults:
        fail(node, f"{node.name} can have only plain parameters, without defaults")
    return args.args


def ending_of(statements: Sequence[ast.stmt]) -> Ending | None:
    """The statement that gives a body its result; in an `if`, all branches must agree on it."""
    match statements[-1:]:
        case [ast.With(_, inner)]:
            return ending_of(inner)
        case [ast.If(_, then, otherwise) as node]:
            first, second = ending_of(then), ending_of(otherwise)
            if first is None or second is None or _destination(first) != _destination(second):
                fail(
                    node, "an `if` needs an `else`, and both must return or set the same name last"
                )
            return first
        case [ast.Return(ast.expr()) | ast.Assign([_]) | ast.AnnAssign(_, _, ast.expr()) as last]:
            return last
    return None


def _destination(ending: Ending) -> str:
    return "" if isinstance(ending, ast.Return) else ast.dump(target_of(ending))


def target_of(statement: ast.Assign | ast.AnnAssign) -> ast.expr:
    return statement.targets[0] if isinstance(statement, ast.Assign) else statement.target


def labelled(statement: ast.Assign | ast.AnnAssign) -> tuple[ast.expr, tuple[str, ...]]:
    """The right side of an assignment, and the source names of what it computes."""
    assert statement.value is not None
    node, label = syntax.split_label(statement.value)
    if label is not None:
        return node, syntax.strings(label)
    target = target_of(statement)
    names = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return node, tuple(s for n in names if isinstance(n, ast.Name) for s in implied_sources(n.id))


def hint_for(target: ast.expr, sources: Sequence[str]) -> str:
    if not isinstance(target, ast.Name):
        return ""
    return target.id if sources else Hint(target.id)
