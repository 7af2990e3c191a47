"""Proofs rest on dims, so every claim about them is held against integer arithmetic."""

import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from irtest.ir import dims, parse, symbol
from irtest.ir.text.literals import dim_text
from tests.ir.strategies import Undefined, as_dim, as_integer, seeded, trees

n, m = symbol("n"), symbol("m")
SIZES = (0, 1, 2, 3, 4, 5, 7, 12, 2**70 + 1)
leasts = st.sampled_from([0, 1])


def assignments(least, *expressions):
    """Each assignment under which all of `expressions` are defined, with their values."""
    for pair in itertools.product(SIZES[least:], repeat=2):
        sizes = dict(zip("nm", pair, strict=True))
        try:
            yield sizes, *[as_integer(tree, sizes) for tree in expressions]
        except Undefined:
            continue


@seeded(400)
@given(trees(), leasts)
def test_a_dim_has_the_value_of_its_expression_and_lies_within_its_bounds(tree, least):
    dim = as_dim(tree, least)
    if dim is not None:
        low, high = dims.bounds(dim)
        for sizes, value in assignments(least, tree):
            assert dims.substitute(dim, sizes) == value
            assert low <= value <= high


@seeded(600)
@given(trees(), trees(), leasts, st.integers(-2, 2))
def test_what_is_certain_of_two_dims_holds_for_all_sizes(first, second, least, offset):
    # A dim against something made from it is where the answer is most often "certain".
    for other in (second, (dims.maximum, first, second), (dims.floordiv, first, 2)):
        other = (dims.add, other, offset)
        p, q = as_dim(first, least), as_dim(other, least)
        below, above, differ = dims.at_most(p, q), dims.at_most(q, p), dims.differ(p, q)
        for _, x, y in assignments(least, first, other) if below or above or differ else ():
            assert x <= y or not below
            assert y <= x or not above
            assert x != y or not differ


@seeded(200)
@given(trees(), trees())
def test_substituting_a_dim_is_substituting_its_value(outer, inner):
    replacement = (dims.maximum, inner, 0)
    combined = dims.substitute(as_dim(outer), {"n": as_dim(replacement)})
    for sizes, value in assignments(0, replacement) if combined is not None else ():
        try:
            expected = as_integer(outer, {**sizes, "n": value})
        except Undefined:
            continue
        assert dims.substitute(combined, sizes) == expected


@seeded(200)
@given(trees(), trees())
def test_an_exact_quotient_multiplies_back(first, second):
    p, q = as_dim(first), as_dim(second)
    for dividend in (p, dims.multiply(p, q)):
        quotient = dims.divide_exactly(dividend, q)
        assert quotient is None or quotient * q == dividend


@seeded(400)
@given(trees(), leasts)
def test_a_dim_reads_back_from_its_text(tree, least):
    dim = as_dim(tree, least)
    if isinstance(dim, dims.Sym):
        sizes = ", ".join(dim_text(symbol(name, least)) for name in "nm")
        module = parse(f"def main(x: f32[{sizes}]):\n    return [{dim_text(dim)}]")
        assert module.main.result.dims == (dim,)


@pytest.mark.parametrize(
    ("dim", "simpler"),
    [
        ((n + 1) * (n - 1), n * n - 1),
        (n - n, 0),
        (dims.floordiv(4 * n + 3, 2), 2 * n + 1),
        (dims.floordiv(n * m + n, m + 1), n),
        (dims.floordiv(dims.floordiv(n, 2), 2), dims.floordiv(n, 4)),
        (dims.ceildiv(2 * n, 2), n),
        (dims.modulo(2 * n + 1, 2), 1),
        (dims.minimum(n, n + 1), n),
        (dims.maximum(n, m), dims.maximum(m, n)),
        (dims.broadcast(n, 1), n),
        (dims.product([2, n, 3]), 6 * n),
        (dims.total([n, 1, n]), 2 * n + 1),
    ],
)
def test_dims_have_one_normal_form(dim, simpler):
    assert dim == simpler


def test_at_most_sees_through_min_and_division():
    assert dims.at_most(dims.minimum(n, 512), n)
    assert dims.at_most(2 * dims.floordiv(n, 2), n)
    assert not dims.at_most(n, 2 * dims.floordiv(n, 2))


def test_a_size_may_be_zero_unless_its_symbol_says_otherwise():
    assert not dims.at_most(1, n)
    assert dims.at_most(1, symbol("n", least=1))


def test_nothing_is_certain_of_an_unknown_size():
    assert dims.add(None, 1) is None
    assert not dims.at_most(None, None)
    assert not dims.differ(None, 3)


def test_a_dim_that_grows_too_complex_becomes_unknown():
    assert dims.product(symbol(f"s{i}") + 1 for i in range(40)) is None


def test_bounds_hold_numbers_past_the_range_of_floats():
    assert dims.bounds(10**400 * n + 10**400) == (10**400, math.inf)
