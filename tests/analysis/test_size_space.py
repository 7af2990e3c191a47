"""The spans that the conditions between sizes leave each of them."""

import itertools
import random

import pytest

from irtest.analysis.size_space import LARGEST_SIZE, SizeSpace
from irtest.ir import dims
from irtest.ir.operand import Condition

P, S, B = map(dims.symbol, "psb")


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
    join = rng.choice([dims.add, dims.subtract, dims.multiply, dims.floordiv, dims.minimum])
    left, right = drawn(rng, depth - 1), drawn(rng, depth - 1)
    return left if join is dims.floordiv and right == 0 else join(left, right)


@pytest.mark.parametrize("seed", range(4))
def test_no_valid_size_lies_outside_its_span(seed):
    rng, narrowed = random.Random(seed), 0
    for _ in range(60):
        relations = rng.choices(["==", "<=", "broadcasts with"], k=2)
        space = SizeSpace("psb", [Condition(x, drawn(rng, 2), drawn(rng, 2)) for x in relations])
        for values in itertools.product(range(1, 8), repeat=3):
            if space.admits(sizes := dict(zip("psb", values, strict=True))):
                assert all(low <= sizes[x] <= high for x, (low, high) in space.spans.items())
        narrowed += any(high < 8 for _, high in space.spans.values())
    assert narrowed > 5
