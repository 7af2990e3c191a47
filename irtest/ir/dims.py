"""Symbolic dims: polynomials with integer coefficients, always in one normal form.

Two dims that compare equal have the same value under every assignment of their symbols. SymPy would
do this too, but importing it takes longer than a whole proof.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial, reduce
from typing import Any, TypeAlias, TypeVar

from attrs import field, frozen

T = TypeVar("T")

END = 2**63 - 1
"""The largest int64: a slice bound past every axis, or a trip count that never runs out."""

# Past this size a dim is treated as unknown, which keeps the work on each op bounded.
_MAX_COMPLEXITY = 48


@frozen(cache_hash=True)
class Symbol:
    """A named size. `least` is what may be assumed of it: 0, or 1 inside a proof."""

    name: str
    least: int = 0

    def __str__(self) -> str:
        return self.name


@frozen(cache_hash=True)
class Applied:
    """One of `FUNCTIONS` on two dims, where no polynomial says the same."""

    function: str
    left: Known
    right: Known

    def __str__(self) -> str:
        return f"{self.function}({self.left}, {self.right})"


Monomial: TypeAlias = tuple[Symbol | Applied, ...]


@frozen(cache_hash=True, repr=False)
class Sym:
    """A dim that depends on symbols. Make one with `symbol` and the arithmetic operators."""

    terms: tuple[tuple[Monomial, int], ...]
    complexity: int = field(eq=False)

    @property
    def symbol(self) -> Symbol | None:
        """The symbol that this dim is, if it is nothing more."""
        match self.terms:
            case (((Symbol() as found,), 1),):
                return found
        return None

    def __add__(self, other: Known) -> Known:
        return _sum(self, other)

    def __mul__(self, other: Known) -> Known:
        return _product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Known:
        return self * -1

    def __sub__(self, other: Known) -> Known:
        return self + other * -1

    def __rsub__(self, other: Known) -> Known:
        return -self + other

    def text(self, factor_text: Callable[[Symbol | Applied, bool], str]) -> str:
        """The terms as a sum. `factor_text` also learns whether a factor is its whole term."""
        text = ""
        for monomial, coefficient in self.terms:
            scale = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
            alone = len(monomial) == 1 and not scale and (coefficient > 0 or bool(text))
            factors = scale + [factor_text(factor, alone) for factor in monomial]
            text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
        return text[3:] if text.startswith(" + ") else "-" + text[3:]

    def __str__(self) -> str:
        return self.text(lambda factor, alone: str(factor))

    __repr__ = __str__


Known: TypeAlias = int | Sym
Dim: TypeAlias = int | Sym | None
"""A size: a number, an expression over symbols, or `None` for unknown."""


@lru_cache(maxsize=4096)
def symbol(name: str, least: int = 0) -> Sym:
    return Sym((((Symbol(name, least),), 1),), 1)


def _terms(dim: Known) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, Sym) else (((), int(dim)),)


def _complexity(dim: Known) -> int:
    return dim.complexity if isinstance(dim, Sym) else 1


def _from_terms(terms: Iterable[tuple[Monomial, int]]) -> Known:
    totals: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        totals[monomial] = totals.get(monomial, 0) + coefficient
    kept = [term for term in totals.items() if term[1]]
    if not any(monomial for monomial, _ in kept):
        return totals.get((), 0)
    kept.sort(key=lambda term: (-len(term[0]), [str(factor) for factor in term[0]]))
    complexity = sum(
        _complexity(factor.left) + _complexity(factor.right) if isinstance(factor, Applied) else 1
        for monomial, _ in kept
        for factor in monomial
    )
    return Sym(tuple(kept), complexity)


@lru_cache(maxsize=4096)
def _sum(p: Sym, q: Known) -> Known:
    return _from_terms((*p.terms, *_terms(q)))


@lru_cache(maxsize=4096)
def _product(p: Sym, q: Known) -> Known:
    return _from_terms(
        (tuple(sorted((*left, *right), key=str)), factor * other)
        for left, factor in p.terms
        for right, other in _terms(q)
    )


def _bounded(dim: Known) -> Dim:
    return None if isinstance(dim, Sym) and dim.complexity > _MAX_COMPLEXITY else dim


def _apply(function: str, left: Known, right: Known) -> Dim:
    if function != "floordiv":
        left, right = sorted((left, right), key=lambda dim: (isinstance(dim, int), str(dim)))
    return _bounded(_from_terms((((Applied(function, left, right),), 1),)))


def add(p: Dim, q: Dim) -> Dim:
    return None if p is None or q is None else _bounded(p + q)


def subtract(p: Dim, q: Dim) -> Dim:
    return None if p is None or q is None else _bounded(p - q)


def multiply(p: Dim, q: Dim) -> Dim:
    return None if p is None or q is None else _bounded(p * q)


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim if type(result) is type(dim) is int else multiply(result, dim)
    return result


def total(dims: Iterable[Dim]) -> Dim:
    zero: Dim = 0
    return reduce(add, dims, zero)


def divide_exactly(p: Dim, q: Dim) -> Dim:
    """`p / q` where that is a polynomial, else `None`. The caller sees to it that `q` is not 0."""
    if p is None or q is None or q == 0:
        return None
    divisor, scale = _terms(q)[0]
    quotient: Known = 0
    for _ in range(_MAX_COMPLEXITY):
        if p == 0:
            return quotient
        monomial, coefficient = _terms(p)[0]
        rest = list(monomial)
        for factor in divisor:
            if factor not in rest:
                return None
            rest.remove(factor)
        if coefficient % scale:
            return None
        step = _from_terms(((tuple(rest), coefficient // scale),))
        quotient, p = quotient + step, p - step * q
    return None


def floordiv(p: Dim, q: Dim) -> Dim:
    if p is None or q is None or q == 0:
        return None
    if isinstance(p, int) and isinstance(q, int):
        return p // q
    if isinstance(q, Sym):
        exact = divide_exactly(p, q)
        return _apply("floordiv", p, q) if exact is None else exact
    if q < 0:
        return floordiv(-p, -q)
    whole = _from_terms((monomial, c // q) for monomial, c in _terms(p))
    rest = p - whole * q
    if isinstance(rest, int):
        return whole
    shared = math.gcd(q, *(c for monomial, c in rest.terms if monomial))
    rest, q = _from_terms((monomial, c // shared) for monomial, c in rest.terms), q // shared
    match _terms(rest):
        case [((Applied("floordiv", inner, int() as first),), 1), *tail] if first > 0 and not any(
            monomial for monomial, _ in tail
        ):
            # Merge two divisions, or each strided convolution would nest one level deeper.
            return add(whole, floordiv(inner + first * sum(c for _, c in tail), first * q))
    return add(whole, _apply("floordiv", rest, q))


def ceildiv(p: Dim, q: int) -> Dim:
    """`p / q` rounded up, for a positive `q`."""
    return floordiv(add(p, q - 1), q)


def modulo(p: Dim, q: Dim) -> Dim:
    return subtract(p, multiply(floordiv(p, q), q))


def minimum(p: Dim, q: Dim) -> Dim:
    if p is None or q is None:
        return None
    return p if at_most(p, q) else q if at_most(q, p) else _apply("min", p, q)


def maximum(p: Dim, q: Dim) -> Dim:
    if p is None or q is None:
        return None
    return q if at_most(p, q) else p if at_most(q, p) else _apply("max", p, q)


def broadcast(p: Dim, q: Dim) -> Dim:
    """The size that two sizes broadcast to, given that they do."""
    if p == q or q == 1:
        return p
    if p == 1 or isinstance(q, int):
        return q
    if isinstance(p, int):
        return p
    if p is None or q is None:
        return None
    return maximum(p, q) if at_most(1, p) and at_most(1, q) else _apply("broadcast", p, q)


FUNCTIONS: Mapping[str, Callable[[Dim, Dim], Dim]] = {
    "floordiv": floordiv,
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}
OP_NAMES = {"floordiv": "floor_divide", "min": "minimum", "max": "maximum"}
"""The ops that compute those of `FUNCTIONS` that have one."""
BY_OP: Mapping[str, Callable[[Dim, Dim], Dim]] = {
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "floor_divide": floordiv,
    "mod": modulo,
    "minimum": minimum,
    "maximum": maximum,
}
"""What each of these ops computes when its operands are sizes."""


def bounds(dim: Known) -> tuple[float, float]:
    """An interval that holds every value of `dim`."""
    if isinstance(dim, int):
        return dim, dim
    low: float = 0
    high: float = 0
    for monomial, coefficient in dim.terms:
        ends: list[float] = [coefficient]
        for factor in monomial:
            ends = [_times(p, q) for p in ends for q in _factor_bounds(factor)]
            ends = [min(ends), max(ends)]
        low = -math.inf if -math.inf in (low, min(ends)) else low + min(ends)
        high = math.inf if math.inf in (high, max(ends)) else high + max(ends)
    return low, high


def _times(p: float, q: float) -> float:
    """Ends are exact integers or infinite. Mixing the two directly could overflow a float."""
    if p and q and math.inf in (abs(p), abs(q)):
        return math.inf if (p > 0) == (q > 0) else -math.inf
    return p * q if p and q else 0


def _factor_bounds(factor: Symbol | Applied) -> tuple[float, float]:
    if isinstance(factor, Symbol):
        return factor.least, math.inf
    (p_low, p_high), (q_low, q_high) = bounds(factor.left), bounds(factor.right)
    if factor.function == "min":
        return min(p_low, q_low), min(p_high, q_high)
    if factor.function == "max":
        return max(p_low, q_low), max(p_high, q_high)
    if factor.function == "broadcast":
        return min(p_low, q_low), max(p_high, q_high)
    if isinstance(factor.right, int):
        by = factor.right
        low, high = (end if abs(end) == math.inf else end // by for end in (p_low, p_high))
        return low, high
    return (0, p_high) if p_low >= 0 and q_low >= 0 else (-math.inf, math.inf)


def at_most(p: Dim, q: Dim) -> bool:
    """Whether `p <= q` for certain. False also means "cannot tell"."""
    if p is None or q is None:
        return False
    if isinstance(p, int) and isinstance(q, int):
        return p <= q
    return _non_negative(q - p, depth=4)


@lru_cache(maxsize=4096)
def _non_negative(dim: Known, depth: int) -> bool:
    if bounds(dim)[0] >= 0:
        return True
    if depth == 0:
        return False
    for monomial, coefficient in _terms(dim):
        match monomial:
            case (Applied("min" | "max" as function, left, right),):
                rest = dim - _from_terms(((monomial, coefficient),))
                cases = (_non_negative(rest + coefficient * x, depth - 1) for x in (left, right))
                return all(cases) if (function == "min") == (coefficient > 0) else any(cases)
            case (Applied("floordiv", left, int() as right),):
                rest = dim - _from_terms(((monomial, coefficient),))
                scaled = left - (right - 1) if coefficient > 0 else left
                # `dim` is an integer, so it is enough to show that it exceeds -1.
                return _non_negative(rest * right + coefficient * scaled + right - 1, depth - 1)
    return False


def differ(p: Dim, q: Dim) -> bool:
    """Whether `p != q` for certain."""
    return p != q and (at_most(add(p, 1), q) or at_most(add(q, 1), p))


def interpret(
    dim: Known,
    number: Callable[[int], T],
    named: Callable[[Symbol], T],
    apply: Callable[[str, T, T], T],
) -> T:
    """Compute `dim` in another algebra. `apply` gets "add", "multiply" or a key of `FUNCTIONS`."""
    if isinstance(dim, int):
        return number(dim)
    addends = []
    for monomial, coefficient in dim.terms:
        factors = [] if coefficient == 1 and monomial else [number(coefficient)]
        for factor in monomial:
            if isinstance(factor, Symbol):
                factors.append(named(factor))
            else:
                left = interpret(factor.left, number, named, apply)
                right = interpret(factor.right, number, named, apply)
                factors.append(apply(factor.function, left, right))
        addends.append(reduce(partial(apply, "multiply"), factors))
    return reduce(partial(apply, "add"), addends)


_ARITHMETIC = {**FUNCTIONS, "add": add, "multiply": multiply}


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """`dim` with the named symbols replaced. Others stay."""
    if not isinstance(dim, Sym):
        return dim

    def named(found: Symbol) -> Dim:
        return values[found.name] if found.name in values else symbol(found.name, found.least)

    return interpret(dim, int, named, lambda function, p, q: _ARITHMETIC[function](p, q))


def replace(dim: Dim, part: Applied, by: Known) -> Dim:
    """`dim` with `by` in the place of each `part`."""

    def apply(function: str, p: Dim, q: Dim) -> Dim:
        is_part = (function, p, q) == (part.function, part.left, part.right)
        return by if is_part else _ARITHMETIC[function](p, q)

    return dim if dim is None else interpret(dim, int, lambda x: symbol(x.name, x.least), apply)


def applied_in(dim: Dim) -> Iterator[Applied]:
    """Each function that `dim` applies, before those in its operands."""
    factors = (x for monomial, _ in dim.terms for x in monomial) if isinstance(dim, Sym) else ()
    for factor in factors:
        if isinstance(factor, Applied):
            yield from (factor, *applied_in(factor.left), *applied_in(factor.right))


def symbols_of(dims: Iterable[Dim]) -> list[str]:
    """The names of the symbols in `dims`, in order of appearance."""
    names: dict[str, None] = {}
    for dim in dims:
        if isinstance(dim, Sym):
            interpret(dim, lambda _: None, lambda s: names.setdefault(s.name), lambda *_: None)
    return list(names)


def as_dim(size: Any) -> Dim:
    """A dim from what users write: an integer, a symbol's name, a dim or `None`."""
    if size is None or isinstance(size, Sym):
        return size
    return symbol(size) if isinstance(size, str) else int(size)
