"""Reads the text form. It is Python syntax, which is parsed and never executed."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from irtest.base.errors import Error, ParseError
from irtest.ir.builder import Builder
from irtest.ir.expr import Constant, Module
from irtest.ir.text import syntax
from irtest.ir.text.function_parser import FunctionParser
from irtest.ir.text.literals import FORMAT_VERSION, implied_sources
from irtest.ir.text.syntax import Weights, at, expected, fail

_VERSION_LINE = re.compile(r"^irt_version\(([0-9]{1,9})\)", re.MULTILINE)
_HEAD_LENGTH = 4096

OpenWeights = Callable[[str, str | None], Weights]
"""Opens the weights file of a name, which must carry the fingerprint if one is given."""


def parse(text: str, *, file: str = "", open_weights: OpenWeights | None = None) -> Module:
    """The module that `text` describes. `file` names the text in errors."""
    if not isinstance(text, str):
        raise Error(f"expected the text of a module, found {type(text).__name__}")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if text.lstrip("\n").startswith((" ", "\t")):
        text = textwrap.dedent(text)
    try:
        try:
            _check_version(text)
            return _ModuleParser(open_weights).read(syntax.read_tree(text))
        except RecursionError:
            raise ParseError("an expression nests too deeply; give its parts names") from None
    except ParseError as error:
        error.locate(text, file)
        raise error from None


def _check_version(text: str) -> None:
    """Done before anything else, since the rest of a newer file may not even be Python."""
    for found in _VERSION_LINE.finditer(text[:_HEAD_LENGTH]):
        if int(found[1]) > FORMAT_VERSION:
            raise ParseError(
                f"this is version {found[1]} of the text form, and this irtest reads up to "
                f"version {FORMAT_VERSION}; upgrade irtest",
                text.count("\n", 0, found.start()) + 1,
            )


class _ModuleParser:
    def __init__(self, open_weights: OpenWeights | None) -> None:
        self._open_weights = open_weights
        self._weights: Weights | None = None
        self._notes: list[str] = []
        self._constants: dict[str, Constant] = {}
        self._definitions: dict[str, ast.FunctionDef] = {}

    def read(self, statements: list[ast.stmt]) -> Module:
        for statement in statements:
            with at(statement):
                self._statement(statement)
        if not self._definitions:
            raise ParseError("found no function; expected one such as `def main(x: f32[4]):`")
        builder = Builder()
        parser = FunctionParser(builder, self._constants)
        for node in self._callees_first():
            options = {"name": node.name, **_decorations(node)}
            with at(node):
                parser.read(node, options)
        return builder.module(self._notes)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.FunctionDef(name):
                if self._definitions.setdefault(name, statement) is not statement:
                    fail(statement, f"there is already a function called {name!r}")
            case ast.Assign([ast.Name(name)], node):
                self._constant(name, node)
            case ast.Expr(ast.Call(ast.Name("irt_version"), [version], [])):
                if syntax.value(version) not in range(1, FORMAT_VERSION + 1):
                    expected(version, f"a version up to {FORMAT_VERSION}")
            case ast.Expr(ast.Call(ast.Name("note"), [note], [])):
                self._notes.append(syntax.string(note))
            case ast.Expr(ast.Call(ast.Name("weights"), [name_, *rest], [])) if len(rest) < 2:
                if self._open_weights is None:
                    fail(statement, "this text keeps its weights in a file; load it by its path")
                fingerprint = syntax.string(rest[0]) if rest else None
                self._weights = self._open_weights(syntax.string(name_), fingerprint)
            case ast.Expr(ast.Constant(str())):
                pass
            case _:
                expected(statement, "a function, a constant or a note")

    def _constant(self, name: str, node: ast.expr) -> None:
        if name in self._constants:
            fail(node, f"there is already a constant called {name!r}")
        node, label = syntax.split_label(node)
        if isinstance(node, ast.Call) and syntax.is_typed_literal(node):
            data = syntax.typed_literal(node, self._weights)
        else:
            atom = Builder().atom(syntax.value(node))
            if not isinstance(atom, Constant):
                expected(node, "a constant such as f32([1, 2])")
            data = atom.data
        source = "".join(implied_sources(name)) if label is None else syntax.string(label)
        self._constants[name] = Constant(data, source)

    def _callees_first(self) -> Iterator[ast.FunctionDef]:
        """The functions as they were written, except that each comes after those it calls."""
        if len(self._definitions) == 1:
            yield from self._definitions.values()
            return
        done: set[str] = set()
        for root in self._definitions:
            path = {} if root in done else {root: self._calls(root)}
            while path:
                caller = next(reversed(path))
                call = next((call for call in path[caller] if call.id not in done), None)
                if call is None:
                    del path[caller]
                    done.add(caller)
                    yield self._definitions[caller]
                elif call.id in path:
                    cycle = " -> ".join([*list(path)[list(path).index(call.id) :], call.id])
                    fail(call, f"functions cannot be recursive ({cycle}); use a loop")
                else:
                    path[call.id] = self._calls(call.id)

    def _calls(self, name: str) -> Iterator[ast.Name]:
        for statement in self._definitions[name].body:
            for node in ast.walk(statement):
                callee = node.func if isinstance(node, ast.Call) else None
                if isinstance(callee, ast.Name) and callee.id in self._definitions:
                    yield callee


def _decorations(function: ast.FunctionDef) -> dict[str, Any]:
    """The arguments for `Builder.function` that the decorators give."""
    options: dict[str, Any] = {}
    for node in function.decorator_list:
        match node:
            case ast.Name("private"):
                options["public"] = False
            case ast.Call(ast.Name("named"), [name], []):
                options["name"] = syntax.string(name)
            case ast.Call(ast.Name("outputs"), names, []):
                options["outputs"] = tuple(map(syntax.string, names))
            case ast.Call(ast.Name("attrs"), []):
                options["attrs"] = syntax.keywords(node)
            case ast.Call(ast.Name("attrs"), [ast.Dict(keys, values)], []):
                pairs = zip(keys, values, strict=True)
                options["attrs"] = {syntax.string(k or node): syntax.value(v) for k, v in pairs}
            case _:
                expected(node, "@private, @named(...), @outputs(...) or @attrs(...)")
    return options
