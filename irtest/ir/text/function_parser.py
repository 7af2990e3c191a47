"""Reads the functions of the text form into a builder."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from irtest.base.errors import InvalidText
from irtest.ir import dims, types
from irtest.ir.builder import Builder
from irtest.ir.expr import Atom, Body, Constant, If, Loop, ShapeExpr, TupleExpr, Var
from irtest.ir.marks import check_marks
from irtest.ir.op import Attrs, Role, lookup
from irtest.ir.text import syntax
from irtest.ir.text.literals import NUMBERS, implied_sources, type_text
from irtest.ir.text.statements import (
    Ending,
    ending_of,
    hint_for,
    labelled,
    plain_arguments,
    target_of,
)
from irtest.ir.text.syntax import at, expected, fail
from irtest.ir.types import TupleType, Type

_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
_COMPUTED = (ast.Call, ast.Subscript, ast.IfExp)


class FunctionParser:
    """Reads one function after another, callees first."""

    def __init__(self, builder: Builder, constants: Mapping[str, Constant]) -> None:
        self._builder = builder
        self._constants = constants
        self._callees: dict[str, str] = {}
        """The name of each function read so far, by its identifier."""
        self._effectful: set[str] = set()
        self._marked: set[str] = set()
        self._in_dataflow = False

    def read(self, node: ast.FunctionDef, options: Mapping[str, Any]) -> None:
        self._name, self._identifier = options["name"], node.name
        self._scope: ChainMap[str, Atom | ast.FunctionDef] = ChainMap()
        params = [self._param(arg) for arg in plain_arguments(node)]
        self._symbols = set(types.symbol_sites(param.type for param in params))
        for arg, param in zip(node.args.args, params, strict=True):
            self._check_bound(arg, types.symbols_of(param.type))
        result = self._returned(node)
        count, outputs = len(types.leaves(result.type)), options.get("outputs", ())
        if outputs and len(outputs) != count:
            fail(node, f"@outputs has {len(outputs)} names, but the result has {count} tensors")
        function = self._builder.function(result, **options)
        self._callees[node.name] = function.name
        if check_marks(function, self._marked):
            self._marked.add(function.name)

    def _param(self, arg: ast.arg) -> Var:
        if arg.annotation is None:
            fail(arg, f"{arg.arg} needs a type, as in `{arg.arg}: f32[n, 4]`")
        name, sources = arg.arg, None
        node, label = syntax.split_label(arg.annotation)
        if isinstance(label, ast.List):
            sources = syntax.strings(label)
            node, label = syntax.split_label(node)
        if label is not None:
            name = syntax.string(label)
        param = self._builder.param(name, syntax.type_(node), sources)
        for leaf in types.leaves(param.type):
            _check_range(node, leaf.shape or ())
        self._define(arg, arg.arg, param)
        return param

    def _define(self, node: ast.AST, name: str, value: Atom | ast.FunctionDef) -> None:
        if name in self._scope.maps[0] and name != "_":
            fail(node, f"{name!r} is defined twice; give each value a name of its own")
        self._scope[name] = value

    def _check_bound(self, node: ast.AST, symbols: Sequence[str]) -> None:
        for name in symbols:
            if name in self._symbols:
                continue
            if name in self._scope:
                fail(node, f"a list holds numbers and sizes, but {name!r} is a value; use concat")
            fail(node, f"the symbol {name!r} has no value: no parameter has an axis of that size")

    def _check_type(self, annotation: ast.expr | None, found: Type) -> None:
        if annotation is not None and not types.covers(declared := syntax.type_(annotation), found):
            fail(annotation, f"declared as {type_text(declared)}, but it is {type_text(found)}")

    def _returned(self, node: ast.FunctionDef) -> Atom:
        ending = ending_of(node.body)
        if not isinstance(ending, ast.Return):
            fail(ending or node.body[-1], f"{node.name} must end with `return`")
        result = self._result(node.body)
        self._check_type(node.returns, result.type)
        return result

    def _result(self, statements: Sequence[ast.stmt]) -> Atom:
        """Emit a body, and give the value of its last statement."""
        *before, last = statements
        self._statements(before)
        with at(last):
            if isinstance(last, ast.With):
                with self._block(last):
                    return self._result(last.body)
            if isinstance(last, ast.If):
                return self._if(last, "")
            assert isinstance(last, Ending) and last.value is not None
            if isinstance(last, ast.Return):
                return self._atom(last.value)
            node, sources = labelled(last)
            with self._builder.source(*sources):
                result = self._atom(node)
            self._check_type(getattr(last, "annotation", None), result.type)
            return result

    def _statements(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            with at(statement):
                self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([target]) | ast.AnnAssign(target, _, ast.expr()):
                node, sources = labelled(statement)
                with self._builder.source(*sources):
                    value = self._bound(node, hint_for(target, sources))
                self._check_type(getattr(statement, "annotation", None), value.type)
                self._assign(target, value)
            case ast.If():
                ending = ending_of([statement])
                if not isinstance(ending, ast.Assign | ast.AnnAssign):
                    fail(statement, "both branches must end by assigning to the same name")
                sources = labelled(ending)[1]
                with self._builder.source(*sources):
                    value = self._if(statement, hint_for(target_of(ending), sources))
                self._assign(target_of(ending), value)
            case ast.With():
                with self._block(statement):
                    self._statements(statement.body)
            case ast.FunctionDef(name, decorator_list=[]):
                self._define(statement, name, statement)
            case ast.Expr(ast.Call() as call):
                self._atom(call)
            case ast.Pass() | ast.Expr(ast.Constant(str())):
                pass
            case ast.Return():
                fail(statement, "`return` must be the last statement")
            case _:
                expected(statement, "an assignment, `if`, `with dataflow():` or a loop's body")

    def _assign(self, target: ast.expr, value: Atom) -> None:
        if isinstance(target, ast.Name):
            self._define(target, target.id, value)
            return
        if not isinstance(target, ast.Tuple | ast.List):
            expected(target, "a name")
        if not isinstance(value.type, TupleType) or len(value.type.fields) != len(target.elts):
            fail(target, f"cannot unpack {type_text(value.type)} into {len(target.elts)} names")
        for index, item in enumerate(target.elts):
            sources = implied_sources(item.id) if isinstance(item, ast.Name) else ()
            with self._builder.source(*sources):
                field = self._builder.item(value, index, hint_for(item, sources))
            self._assign(item, field)

    @contextmanager
    def _block(self, node: ast.With) -> Iterator[None]:
        match node.items:
            case [ast.withitem(ast.Call(ast.Name("dataflow" | "block" as kind), [], []), None)]:
                outer, self._in_dataflow = self._in_dataflow, kind == "dataflow"
            case _:
                expected(node, "`with dataflow():` or `with block():`")
        with self._builder.block(self._in_dataflow):
            yield
        self._in_dataflow = outer

    def _outside_dataflow(self, node: ast.AST, what: str) -> None:
        if self._in_dataflow:
            fail(node, f"a dataflow block cannot hold {what}; move it out of the block")

    def _nested(self, build: Any) -> Body:
        return self._builder.body(self._scoped(build))

    def _scoped(self, build: Any) -> Any:
        def scoped(*params: Var) -> Any:
            outer, self._scope = self._scope, self._scope.new_child()
            with self._builder.source():
                result = build(*params)
            self._scope = outer
            return result

        return scoped

    def _if(self, node: ast.If | ast.IfExp, name: str) -> Atom:
        self._outside_dataflow(node, "a branch")
        condition = self._atom(node.test)
        read: Any = self._result if isinstance(node, ast.If) else self._atom
        then = self._nested(lambda: read(node.body))
        otherwise = self._nested(lambda: read(node.orelse))
        return self._builder.emit(If(condition, then, otherwise), name)

    def _loop(self, call: ast.Call, name: str) -> Atom:
        self._outside_dataflow(call, "a loop")
        first = call.args[0] if len(call.args) >= 3 and not call.keywords else None
        body = self._scope.get(first.id) if isinstance(first, ast.Name) else None
        if not isinstance(body, ast.FunctionDef):
            expected(call, "loop(body, trips, condition, *state), after `def body(trip, *state):`")
        trips, condition, *state = map(self._atom, call.args[1:])
        args = plain_arguments(body)
        if len(args) != len(state) + 1:
            fail(body, f"{body.name} must take the trip and {len(state)} values of state")
        if all(arg.annotation for arg in args):

            def typed_trip() -> Atom:
                for arg in args:
                    self._check_bound(arg, types.symbols_of(self._param(arg).type))
                return self._returned(body)

            loop = Loop(trips, condition, tuple(state), self._nested(typed_trip))
            return self._builder.emit(loop, name)

        def trip(*params: Var) -> Atom:
            for arg, param in zip(args, params, strict=True):
                self._check_type(arg.annotation, param.type)
                self._define(arg, arg.arg, param)
            return self._returned(body)

        names = [arg.arg for arg in args]
        return self._builder.loop(trips, condition, state, self._scoped(trip), name, names)

    def _bound(self, node: ast.expr, name: str) -> Atom:
        """The value of `node` under a binding of its own."""
        if isinstance(node, _COMPUTED) and not self._is_literal(node):
            return self._computed(node, name)
        return self._builder.bind(self._atom(node), name)

    def _is_literal(self, node: ast.expr) -> bool:
        callee = getattr(getattr(node, "func", None), "id", None)
        return callee not in self._callees and (callee == "shape" or syntax.is_typed_literal(node))

    def _computed(self, node: ast.expr, name: str) -> Atom:
        with at(node):
            if isinstance(node, ast.IfExp):
                return self._if(node, name)
            if isinstance(node, ast.Subscript):
                return self._item(node, name)
            if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
                expected(node, "a call of an op or a function by its name")
            callee = node.func.id
            if callee == self._identifier:
                fail(node, f"functions cannot be recursive ({callee} -> {callee}); use a loop")
            if callee in self._callees:
                return self._function_call(self._callees[callee], node, name)
            return self._loop(node, name) if callee == "loop" else self._op_call(callee, node, name)

    def _item(self, node: ast.Subscript, name: str) -> Atom:
        whole = self._atom(node.value)
        if not isinstance(whole.type, TupleType):
            expected(node, "an item of a tuple; for a tensor, use gather or slice")
        index, count = syntax.value(node.slice), len(whole.type.fields)
        if not isinstance(index, int):
            expected(node.slice, "an integer")
        return self._builder.item(whole, index + count if -count <= index < 0 else index, name)

    def _function_call(self, callee: str, call: ast.Call, name: str) -> Atom:
        if call.keywords:
            fail(call, "a function takes its arguments by position")
        if callee in self._effectful:
            self._effect(call)
        return self._builder.call_function(callee, *map(self._atom, call.args), name=name)

    def _op_call(self, callee: str, call: ast.Call, name: str) -> Atom:
        op, attrs = lookup(callee), syntax.keywords(call)
        parts = [syntax.split_label(arg) for arg in call.args]
        operands = self._builder.operands(op, [self._value(node) for node, _ in parts])
        named = [_named(atom, label) for atom, (_, label) in zip(operands, parts, strict=True)]
        if attrs:
            op.complete({"stream": 0, **attrs} if op.role is Role.DRAWS else attrs)
            op.check_attrs(Attrs(attrs))
        if op.name == "write" or not attrs.get("pure", True):
            self._effect(call)
        return self._builder.call(op, *named, name=name, **attrs)

    def _effect(self, node: ast.expr) -> None:
        self._outside_dataflow(node, "a side effect")
        self._effectful.add(self._name)

    def _atom(self, node: ast.expr) -> Atom:
        node, label = syntax.split_label(node)
        with at(node):
            return _named(self._builder.atom(self._value(node)), label)

    def _value(self, node: ast.expr) -> Any:
        """An atom, or a Python number whose dtype is still open."""
        match node:
            case ast.Name(name):
                found = self._scope.get(name) or self._constants.get(name)
                if isinstance(found, ast.FunctionDef):
                    fail(node, f"{name} is the body of a loop; pass it to loop(...)")
                if found is None and name not in NUMBERS:
                    fail(node, f"{name!r} is not defined here", InvalidText)
                return found or syntax.value(node)
            case ast.Tuple(items):
                whole = TupleExpr(tuple(map(self._atom, items)))
                types.check_tuple(whole.type)
                return whole
            case ast.List(items) if any(map(syntax.is_symbolic, items)):
                return self._builder.atom(list(self._shape(node, items).dims))
            case ast.Call(ast.Name("shape"), items, []) if self._is_literal(node):
                return self._shape(node, items)
            case ast.Call() if self._is_literal(node):
                return Constant(syntax.typed_literal(node))
            case ast.Call() | ast.Subscript() | ast.IfExp():
                return self._computed(node, "")
            case ast.BinOp(_, operator):
                op = _OPERATORS.get(type(operator), "matmul")
                fail(node, f"operators work only on sizes in a list; call an op, as in {op}(x, y)")
            case ast.Constant(str() | bytes() | None):
                expected(node, 'a value (attributes go by name, and text is string("..."))')
        return syntax.value(node)

    def _shape(self, node: ast.expr, items: Sequence[ast.expr]) -> ShapeExpr:
        sizes = tuple(map(syntax.known_dim, items))
        self._check_bound(node, dims.symbols_of(sizes))
        _check_range(node, sizes)
        return ShapeExpr(sizes)


def _check_range(node: ast.expr, sizes: Sequence[dims.Dim]) -> None:
    if any(isinstance(size, int) and not -(2**63) <= size < 2**63 for size in sizes):
        fail(node, "a size does not fit in int64")


def _named(atom: Atom, label: ast.expr | None) -> Atom:
    if label is None:
        return atom
    if not isinstance(atom, Constant):
        fail(label, "only a constant or a whole assignment can be given a name with @")
    return Constant(atom.data, syntax.string(label))
