"""The inputs that both functions accept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import frozen

from irtest.base.errors import Error
from irtest.compare.options import Options
from irtest.compare.proof.interface import InterfaceMismatch
from irtest.ir import Dim, Function, Sym, Var, dims, types
from irtest.ir.dtypes import ANY, is_float
from irtest.ir.operand import Condition
from irtest.ir.signatures import symbols_in, tensor_type
from irtest.ir.types import Shape, TensorType


@frozen(eq=False)
class Signature:
    """Shared parameters, named as in `a`, and what each side's symbols are in their terms."""

    params: tuple[Var, ...]
    a_symbols: Mapping[str, Dim]
    b_symbols: Mapping[str, Dim]
    bounds: tuple[Condition, ...]
    """The limits that either side declares on its sizes."""
    notes: tuple[str, ...]


class _Narrowing:
    """Equations between the symbols of `a`, solved as they come."""

    def __init__(self) -> None:
        self.values: dict[str, Dim] = {}
        self.unsolved: list[tuple[Dim, Dim]] = []

    def equate(self, p: Dim, q: Dim) -> str | None:
        """Make `p` equal `q`, and say what that took. Raises ValueError if they cannot be."""
        p, q = dims.substitute(p, self.values), dims.substitute(q, self.values)
        if p == q or p is None or q is None:
            return None
        if dims.differ(p, q):
            raise ValueError
        for in_a, other in ((p, q), (q, p)):
            if (
                isinstance(in_a, Sym)
                and in_a.symbol
                and in_a.symbol.name not in dims.symbols_of([other])
            ):
                solved = {in_a.symbol.name: other}
                self.values = {name: dims.substitute(v, solved) for name, v in self.values.items()}
                self.values.update(solved)
                return f"{in_a} = {other}"
        match p - q:
            case Sym(terms=(((dims.Symbol() as unknown,), times), ((), offset))):
                if offset % times:
                    raise ValueError
                return self.equate(dims.symbol(unknown.name), -offset // times)
        self.unsolved.append((p, q))
        return f"{p} = {q}"


def joint_signature(fa: Function, fb: Function, options: Options, least: int = 1) -> Signature:
    """`least` is the smallest size that a free symbol is taken to have."""
    taken = set(symbols_in(fa.params))
    shapes = [_named_shape(p, q, taken) for p, q in zip(fa.params, fb.params, strict=True)]
    narrowing, notes = _Narrowing(), []
    b_symbols: dict[str, Dim] = {}
    for name, (position, axis) in types.symbol_sites(p.type for p in fb.params).items():
        b_symbols[name] = (shapes[position] or ())[axis]
    for param, other, shape in zip(fa.params, fb.params, shapes, strict=True):
        if shape is not None and tensor_type(param).shape is None:
            notes.append(f"b accepts only {other.name}: {other.type}, so both are compared there")
        for size, declared in zip(shape or (), tensor_type(other).shape or (), strict=False):
            try:
                if narrowed := narrowing.equate(size, dims.substitute(declared, b_symbols)):
                    notes.append(f"b accepts only {narrowed}, so both are compared there")
            except ValueError:
                raise _mismatch(param, other) from None
    known = {**b_symbols, **{name: dims.symbol(name) for name in sorted(taken)}}
    notes.extend(_fix_dims(narrowing, known, options.dims))
    free = {name: dims.symbol(name, least) for name in taken}

    def final(dim: Dim) -> Dim:
        return dims.substitute(dims.substitute(dim, narrowing.values), free)

    params = []
    for param, other, shape in zip(fa.params, fb.params, shapes, strict=True):
        sizes = None if shape is None else tuple(map(final, shape))
        dtype = _joint_dtype(param, other, options, notes)
        params.append(Var(param.name, TensorType(dtype, sizes), param.sources))
    a_symbols = {name: final(dims.symbol(name)) for name in symbols_in(fa.params)}
    b_symbols = {name: final(dim) for name, dim in b_symbols.items()}
    in_a, in_b = _bounds(fa, a_symbols), _bounds(fb, b_symbols)
    narrower = [bound for bound in in_b if bound not in in_a]
    notes.extend(f"b accepts only {bound}, so both are compared there" for bound in narrower)
    sides = ((final(p), final(q)) for p, q in narrowing.unsolved)
    equations = [Condition("==", p, q) for p, q in sides if p is not None and q is not None]
    bounds = (*in_a, *narrower, *equations)
    for bound in bounds:
        if not dims.symbols_of([bound.left, bound.right]) and not bound.holds({}):
            problem = f"no size suits both models: it would take {bound}"
            raise Error(problem) if options.dims else InterfaceMismatch(problem)
    return Signature(tuple(params), a_symbols, b_symbols, bounds, tuple(notes))


def _bounds(function: Function, symbols: Mapping[str, Dim]) -> list[Condition]:
    """The conditions in a function's `bounds` attribute: (symbol, least, greatest) for each."""
    found = []
    for name, least, greatest in function.attrs.get("bounds", ()):
        for p, q in ((least, symbols.get(name)), (symbols.get(name), greatest)):
            if p is not None and q is not None and not dims.at_most(p, q):
                found.append(Condition("<=", p, q))
    return found


def _mismatch(param: Var, other: Var) -> InterfaceMismatch:
    return InterfaceMismatch(f"the input {param.name} is {param.type} in a and {other.type} in b")


def _named_shape(param: Var, other: Var, taken: set[str]) -> Shape | None:
    """The shape of an input of `a`, with a fresh symbol for each unknown size."""
    in_a, in_b = tensor_type(param), tensor_type(other)
    if None not in (in_a.rank, in_b.rank) and in_a.rank != in_b.rank:
        raise _mismatch(param, other)
    if in_a.shape is None and in_b.shape is None:
        return None
    sizes = list(in_a.shape or [None] * (in_b.rank or 0))
    for axis, size in enumerate(sizes):
        if size is None:
            name = f"{param.name}_{axis}"
            while name in taken:
                name += "_"
            taken.add(name)
            sizes[axis] = dims.symbol(name)
    return tuple(sizes)


def _fix_dims(
    narrowing: _Narrowing, known: Mapping[str, Dim], fixed: Mapping[str, int]
) -> Sequence[str]:
    for name, size in fixed.items():
        if name not in known:
            raise Error(f"there is no dim called {name!r}; there are {', '.join(known) or 'none'}")
        try:
            narrowing.equate(known[name], int(size))
        except ValueError:
            forced = dims.substitute(known[name], narrowing.values)
            raise Error(f"{name} cannot be {size}: the models accept only {forced}") from None
    return [f"compared only at {', '.join(f'{k}={v}' for k, v in fixed.items())}"] if fixed else []


def _joint_dtype(param: Var, other: Var, options: Options, notes: list[str]) -> str:
    in_a, in_b = tensor_type(param).dtype, tensor_type(other).dtype
    if in_a == in_b or ANY in (in_a, in_b):
        return in_b if in_a == ANY else in_a
    if not (is_float(in_a) and is_float(in_b)):
        raise _mismatch(param, other)
    if not options.lossy:
        raise InterfaceMismatch(f"{_mismatch(param, other)} (--min-cosine or --rtol would cast it)")
    notes.append(f"the input {param.name} is cast to {in_b} for b")
    return in_a
