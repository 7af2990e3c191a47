"""Equality up to inner names: both modules are walked in step until they first part."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from irtest.ir import dims, types, walk
from irtest.ir.dims import Dim, Sym
from irtest.ir.expr import (
    Atom,
    Binding,
    Body,
    Call,
    Constant,
    Expr,
    Function,
    FunctionCall,
    Loop,
    Module,
    ShapeExpr,
    TupleExpr,
    TupleItem,
    Var,
)
from irtest.ir.text.literals import type_text
from irtest.ir.text.printer import ShortPrinter, shown
from irtest.ir.types import TupleType, Type

_MAX_SHOWN_PARAMS = 4


class Symbols:
    """Names the symbols of a function by where they stand, so that their own names do not count."""

    def __init__(self, function: Function) -> None:
        self._renamed: dict[str, Dim] = {}
        self._keys: dict[Sym, Hashable] = {}
        sites = types.symbol_sites(param.type for param in function.params)
        for name, (position, axis) in sites.items():
            size = (types.leaves(function.params[position].type)[0].shape or ())[axis]
            assert isinstance(size, Sym) and size.symbol is not None
            self._renamed[name] = dims.symbol(f"{position}.{axis}", size.symbol.least)

    def dim(self, dim: Dim) -> Hashable:
        if not isinstance(dim, Sym):
            return dim
        if dim not in self._keys:
            free = (name for name in dims.symbols_of([dim]) if name not in self._renamed)
            renamed = dims.substitute(dim, self._renamed | {n: dims.symbol(f"?{n}") for n in free})
            # A dim too complex to rename gets a unique key, since `None` equals any unknown size.
            self._keys[dim] = object() if renamed is None else renamed
        return self._keys[dim]

    def type(self, type_: Type) -> Hashable:
        if isinstance(type_, TupleType):
            return tuple(map(self.type, type_.fields))
        return type_.dtype, None if type_.shape is None else tuple(map(self.dim, type_.shape))


class Mismatch(Exception):
    """The first place where two modules part, and how each side reads there."""

    def __init__(self, reason: str, a: list[str], b: list[str]) -> None:
        self.reason, self.a, self.b = reason, a, b
        self.function = ""

    def __str__(self) -> str:
        where = f"in {shown(self.function)}, " if self.function else ""
        a, b = (f"`{lines[0]}`" if lines else "nothing" for lines in (self.a, self.b))
        return f"{where}{self.reason}: a has {a}, b has {b}"


def public_pairs(a: Module, b: Module) -> list[tuple[Function, Function]]:
    """Public functions by name, or directly when each side has just one."""
    in_a, in_b = a.public, {function.name: function for function in b.public}
    if len(in_a) == len(in_b) == 1:
        return [(in_a[0], b.public[0])]
    return [(function, in_b[function.name]) for function in in_a if function.name in in_b]


def signature(function: Function, unlike: Function | None = None) -> str:
    """The first line of a function. A long one keeps only the parameters that `unlike` lacks."""
    printer = ShortPrinter()
    params = [f"{printer.var(p)}: {type_text(p.type)}" for p in function.params]
    if len(params) > _MAX_SHOWN_PARAMS:
        own, other = param_types(function), param_types(unlike) if unlike else []
        kept = [text for at, text in enumerate(params) if [own[at]] != other[at : at + 1]]
        params = [*kept[:_MAX_SHOWN_PARAMS], *["..."] * (kept[:_MAX_SHOWN_PARAMS] != params)]
    return f"def {shown(function.name)}({', '.join(params)})"


def param_types(function: Function) -> list[Hashable]:
    symbols = Symbols(function)
    return [symbols.type(param.type) for param in function.params]


def attrs_line(function: Function) -> str:
    return f"@attrs({', '.join(f'{shown(k)}={v!r}' for k, v in function.attrs.items())})"


def first_mismatch(a: Module, b: Module) -> Mismatch | None:
    """`None` if the modules are equal up to inner names."""
    return _Modules(a, b).compare()


class _Modules:
    def __init__(self, a: Module, b: Module) -> None:
        self._a, self._b = a, b
        self._pending = public_pairs(a, b)[::-1]
        self._partners = dict(self._pending)
        self._taken = set(self._partners.values())
        self._equal_constants: set[tuple[int, int]] = set()

    def compare(self) -> Mismatch | None:
        # Functions that nothing calls are paired in order, callers first.
        spare_a = (f for f in reversed(self._a.functions) if f not in self._partners)
        spare_b = (g for g in reversed(self._b.functions) if g not in self._taken)
        while True:
            while self._pending:
                f, g = self._pending.pop()
                try:
                    _Functions(f, g, self).compare()
                except Mismatch as mismatch:
                    mismatch.function = f.name
                    return mismatch.with_traceback(None)
            p, q = next(spare_a, None), next(spare_b, None)
            if p is None and q is None:
                return None
            if p is None or q is None or not self._pair(p, q):
                lines = ([] if f is None else [signature(f)] for f in (p, q))
                return Mismatch("the functions differ", *lines)

    def _pair(self, f: Function, g: Function) -> bool:
        if f not in self._partners and g not in self._taken and not (f.public or g.public):
            self._partners[f] = g
            self._taken.add(g)
            self._pending.append((f, g))
        return self._partners.get(f) is g

    def same_callee(self, p: FunctionCall, q: Expr) -> bool:
        assert isinstance(q, FunctionCall)
        f, g = self._a.by_name.get(p.function), self._b.by_name.get(q.function)
        return f is not None and g is not None and self._pair(f, g)

    def same_constant(self, p: Constant, q: Constant) -> bool:
        if (id(p), id(q)) not in self._equal_constants:
            if p != q:
                return False
            self._equal_constants.add((id(p), id(q)))
        return True


class _Functions:
    def __init__(self, f: Function, g: Function, modules: _Modules) -> None:
        self._f, self._g, self._modules = f, g, modules
        self._symbols_a, self._symbols_b = Symbols(f), Symbols(g)
        self._forward: dict[Var, Var] = {}
        self._backward: dict[Var, Var] = {}

    def compare(self) -> None:
        f, g = self._f, self._g
        if not self._params(f, g):
            raise Mismatch("the parameters differ", [signature(f, g)], [signature(g, f)])
        if f.attrs != g.attrs:
            raise Mismatch("the function's attributes differ", [attrs_line(f)], [attrs_line(g)])
        self._body(f, g)

    def _params(self, p: Body, q: Body) -> bool:
        self._forward.update(zip(p.params, q.params, strict=False))
        self._backward.update(zip(q.params, p.params, strict=False))
        return len(p.params) == len(q.params) and all(map(self._same_type, p.params, q.params))

    def _same_type(self, p: Var, q: Var) -> bool:
        return self._symbols_a.type(p.type) == self._symbols_b.type(q.type)

    def _body(self, p: Body, q: Body) -> None:
        in_a, in_b = _placed(p), _placed(q)
        for (x, x_opens), (y, y_opens) in zip(in_a, in_b, strict=False):
            if reason := self._why_not(x, y):
                raise Mismatch(reason, _first_line(x), _first_line(y))
            if x_opens != y_opens:
                a, b = _first_line(x, _OPENINGS[x_opens]), _first_line(y, _OPENINGS[y_opens])
                raise Mismatch("the blocks differ", a, b)
            self._forward[x.var], self._backward[y.var] = y.var, x.var
        shared = min(len(in_a), len(in_b))
        if len(in_a) != len(in_b) or not self._atom(p.result, q.result):
            a, b = (
                _first_line(rest[0][0]) if rest else [f"return {ShortPrinter().atom(body.result)}"]
                for rest, body in ((in_a[shared:], p), (in_b[shared:], q))
            )
            as_long = len(in_a) == len(in_b)
            raise Mismatch("the results differ" if as_long else "one side has more bindings", a, b)

    def _why_not(self, x: Binding, y: Binding) -> str:
        p, q = x.value, y.value
        if type(p) is not type(q):
            return "the bindings are of different kinds"
        if isinstance(p, Call) and isinstance(q, Call):
            if p.op is not q.op:
                return "the ops differ"
            if p.attrs is not q.attrs and p.attrs != q.attrs:
                return "the attributes differ"
            return self._operands(p.operands, q.operands)
        if isinstance(p, TupleItem) and isinstance(q, TupleItem) and p.index != q.index:
            return "the items differ"
        if isinstance(p, FunctionCall) and not self._modules.same_callee(p, q):
            return "the callees differ"
        if reason := self._operands(walk.operands_of(p), walk.operands_of(q)):
            return reason
        for in_a, in_b in zip(walk.bodies_of(p), walk.bodies_of(q), strict=True):
            if not self._params(in_a, in_b):
                return "the loops' parameters differ"
            self._body(in_a, in_b)
        # A loop's type gives the shapes of its results when it takes no trip.
        if isinstance(p, Loop) and not self._same_type(x.var, y.var):
            return "the loops' types differ"
        return ""

    def _operands(self, in_a: Sequence[Atom], in_b: Sequence[Atom]) -> str:
        for p, q in zip(in_a, in_b, strict=False):
            if not self._atom(p, q):
                both = isinstance(p, Constant) and isinstance(q, Constant)
                return "the constants differ" if both else "the operands differ"
        return "" if len(in_a) == len(in_b) else "the operands differ"

    def _atom(self, p: Atom, q: Atom) -> bool:
        if isinstance(p, Var) and isinstance(q, Var):
            return self._forward.get(p) is q and self._backward.get(q) is p
        if isinstance(p, Constant) and isinstance(q, Constant):
            return self._modules.same_constant(p, q)
        if isinstance(p, ShapeExpr) and isinstance(q, ShapeExpr):
            return list(map(self._symbols_a.dim, p.dims)) == list(map(self._symbols_b.dim, q.dims))
        if isinstance(p, TupleExpr) and isinstance(q, TupleExpr):
            return not self._operands(p.fields, q.fields)
        return False


_OPENINGS = {None: "", False: "with block(): ", True: "with dataflow(): "}


def _placed(body: Body) -> list[tuple[Binding, bool | None]]:
    """Each binding and, if it opens a block, whether that is a dataflow block."""
    return [
        (binding, None if position else block.dataflow)
        for block in body.blocks
        for position, binding in enumerate(block.bindings)
    ]


def _first_line(binding: Binding, opening: str = "") -> list[str]:
    return [opening + next(ShortPrinter().binding(binding))]
