"""Checks that a module is well formed, however it was made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

from irtest.base.errors import Error, Malformed
from irtest.ir import dims, limits, types, walk
from irtest.ir.builder import Builder
from irtest.ir.expr import (
    Atom,
    Binding,
    Body,
    Call,
    Constant,
    Expr,
    Function,
    FunctionCall,
    Module,
    ShapeExpr,
    Var,
)
from irtest.ir.marks import check_marks
from irtest.ir.operand import type_of_fact
from irtest.ir.structure.equality import signature
from irtest.ir.text.printer import ShortPrinter, shown

_CONTEXT = 2


def verify(module: Module) -> None:
    """Raise `Malformed` at the first rule that `module` breaks, showing the IR around it."""
    if not isinstance(module, Module):
        raise Malformed(f"expected a Module, found {type(module).__name__}")
    if not module.functions:
        raise Malformed("the module has no function")
    earlier: dict[str, Function] = {}
    marked: set[str] = set()
    for function in module.functions:
        if function.name in earlier:
            raise Malformed(f"two functions are called {function.name!r}")
        _Verifier(module, function, earlier).verify()
        earlier[function.name] = function
        try:
            if check_marks(function, marked):
                marked.add(function.name)
        except Malformed as error:
            raise Malformed(f"in {shown(function.name)}: {error}") from None


class _Verifier(Builder):
    """Applies the builder's type rules to variables that already exist, and builds nothing."""

    def __init__(self, module: Module, function: Function, earlier: dict[str, Function]) -> None:
        super().__init__()
        self._module, self._function, self.functions = module, function, earlier
        self._symbols = types.symbol_sites(param.type for param in function.params)
        self._visible: set[Var] = set()
        self._defined: set[Var] = set()
        self._place: tuple[Body, Binding | None] | None = None

    def verify(self) -> None:
        function = self._function
        try:
            self._body(function, depth=0)
            count = len(types.leaves(function.result.type))
            if function.outputs and len(function.outputs) != count:
                raise Error(f"there are {len(function.outputs)} output names for {count} tensors")
        except Error as error:
            raise Malformed(f"in {shown(function.name)}: {error}{self._nearby()}") from error

    def _body(self, body: Body, depth: int) -> None:
        limits.check_nesting(depth)
        for param in body.params:
            self._check_symbols(types.symbols_of(param.type))
            self._define(param)
        for block in body.blocks:
            for binding in block.bindings:
                self._place = body, binding
                self._binding(binding, block.dataflow, depth)
        self._place = body, None
        self._check_atoms([body.result])
        self._visible.difference_update(body.params, (b.var for b in body.bindings))

    def _define(self, var: Var) -> None:
        if var in self._defined:
            raise Error(f"{ShortPrinter().var(var)} is defined twice")
        self._defined.add(var)
        self._visible.add(var)

    def _binding(self, binding: Binding, dataflow: bool, depth: int) -> None:
        var, expr, place = binding.var, binding.value, self._place
        self._check_atoms(walk.operands_of(expr))
        if dataflow and walk.bodies_of(expr):
            raise Error("a dataflow block cannot hold a branch or a loop")
        for body in walk.bodies_of(expr):
            self._body(body, depth + 1)
        self._place = place
        self._check_head(expr)
        fact = self._facts[var] = self.infer(expr).fact
        if dataflow and walk.has_effects(expr, self._module):
            raise Error("a dataflow block cannot hold a side effect")
        inferred = type_of_fact(fact)
        if not types.covers(var.type, inferred):
            raise Error(f"{ShortPrinter().var(var)} has the type {var.type}, but is {inferred}")
        self._define(var)

    def _check_head(self, expr: Expr) -> None:
        if isinstance(expr, Call):
            if expr.attrs is not expr.op.defaults:
                if missing := expr.op.complete(expr.attrs).keys() - expr.attrs.keys():
                    raise Error(f"the call lacks the attribute {min(missing)!r}; use Op.complete")
                expr.op.check_attrs(expr.attrs)
        elif isinstance(expr, FunctionCall) and expr.function not in self._module.by_name:
            raise Error(f"there is no function called {expr.function!r}")

    def _check_atoms(self, atoms: Iterable[Atom]) -> None:
        for atom in walk.flatten(atoms):
            if isinstance(atom, Var):
                if atom not in self._visible:
                    how = "outside its body" if atom in self._defined else "before it is defined"
                    raise Error(f"{ShortPrinter().var(atom)} is used {how}")
            elif isinstance(atom, ShapeExpr):
                if None in atom.dims:
                    raise Error("a shape holds an unknown size")
                self._check_symbols(dims.symbols_of(atom.dims))
            elif not isinstance(atom, Constant):
                raise Error(f"expected a variable or a literal, found a {type(atom).__name__}")

    def _check_symbols(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self._symbols:
                raise Error(f"the symbol {name!r} is not the size of any parameter's axis")

    def _nearby(self) -> str:
        lines = [f"    {signature(self._function)}:"]
        # A badly broken function may fail to print; the signature alone is shown then.
        with suppress(AttributeError, TypeError, AssertionError):
            lines += self._excerpt(*self._place) if self._place else []
        return "".join(f"\n{line}" for line in lines)

    def _excerpt(self, body: Body, faulty: Binding | None) -> list[str]:
        bindings, printer = list(body.bindings), ShortPrinter()
        at = len(bindings) if faulty is None else bindings.index(faulty)
        start = max(at - _CONTEXT, 0)
        lines = ["        ..."] if start or body is not self._function else []
        for binding in bindings[start : at + _CONTEXT]:
            for line in islice(printer.binding(binding), 2 * _CONTEXT):
                lines.append(f"  {'>' if binding is faulty else ' '}     {line}")
        if at + _CONTEXT > len(bindings):
            lines.append(f"  {' ' if faulty else '>'}     return {printer.atom(body.result)}")
        return lines
