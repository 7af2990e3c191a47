"""The spans that the conditions between sizes leave each of them."""

import itertools
import random

import pytest

from irtest.analysis.size_equations import LARGEST_SIZE, Equation
from irtest.analysis.size_space import SizeSpace
from irtest.ir import dims
from irtest.ir.operand import Condition

P, S, B = map(dims.symbol, "psb")
EXTREMES = dims.minimum, dims.maximum
RELATIONS = "==", "<=", "broadcasts with"


def test_one_size_pins_the_next():
    conditions = [
        Condition("broadcasts with", dims.add(P, S), 24),
        Condition("==", dims.floordiv(dims.multiply(B, S), 8), 1),
        Condition("==", S, 8),
    ]
    space = SizeSpace("psb", conditions)
    assert space.spans == {"p": (16, 16), "s": (8, 8), "b": (1, 1)}
    assert space.with_size({"p": 16, "s": 8, "b": 1}, "p", 17) is None


def test_a_size_that_another_follows_has_no_limit():
    space = SizeSpace("ps", [Condition("==", dims.multiply(P, 64), S)])
    assert space.largest("p") == space.largest("s") == LARGEST_SIZE


def drawn(rng, depth):
    if not depth or rng.random() < 0.25:
        return rng.choice([P, S, B, rng.randint(1, 9)])
    join = rng.choice([dims.add, dims.subtract, dims.multiply, dims.floordiv, *EXTREMES])
    left, right = drawn(rng, depth - 1), drawn(rng, depth - 1)
    return left if join is dims.floordiv and right == 0 else join(left, right)


@pytest.mark.parametrize("seed", range(4))
def test_no_valid_size_lies_outside_its_span(seed):
    rng, narrowed = random.Random(seed), 0
    for _ in range(60):
        relations = rng.choices(RELATIONS, k=2)
        space = SizeSpace("psb", [Condition(x, drawn(rng, 2), drawn(rng, 2)) for x in relations])
        for values in itertools.product(range(1, 8), repeat=3):
            if space.admits(sizes := dict(zip("psb", values, strict=True))):
                assert all(low <= sizes[x] <= high for x, (low, high) in space.spans.items())
        narrowed += any(high < 8 for _, high in space.spans.values())
    assert narrowed > 5


@pytest.mark.parametrize("seed", range(4))
def test_the_solver_rules_out_only_what_cannot_be(seed):
    rng, proved = random.Random(seed), 0
    grid = [dict(zip("psb", x, strict=True)) for x in itertools.product(range(1, 8), repeat=3)]
    for _ in range(40):
        goal, rule = (Condition(rng.choice(RELATIONS), drawn(rng, 2), drawn(rng, 2)) for _ in "ab")
        space, holds = SizeSpace("psb", [rule]), rng.random() < 0.5
        met = Equation(goal, holds).holds
        if space.never(goal, holds):
            proved += 1
            assert not any(space.admits(sizes) and met(sizes) for sizes in grid)
        elif found := space.solved(goal, holds).sizes:
            assert met(found)
    assert proved > 3


def test_two_sizes_are_moved_far_together():
    space = SizeSpace("ps", [Condition("<=", P + S, 512)])
    assert next(space.where({"p": 2, "s": 3}, Condition("<=", 60_000, P * S), True))["p"] > 180
    assert space.never(Condition("<=", 257, dims.minimum(P, S)), True)
    assert SizeSpace("ps", []).never(Condition("<=", P, P * S), False)
    pinned = SizeSpace("psb", [Condition("==", B, 16)])
    assert pinned.never(Condition("==", B * P * S, 16 * P * S), False)
    rows = dims.minimum(P + S, 512) - dims.minimum(P, 512)
    assert space.never(Condition("broadcasts with", S, rows), False)
