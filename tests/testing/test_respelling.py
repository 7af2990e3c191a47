"""A respelling changes the spelling and nothing else."""

from pathlib import Path
from random import Random

import onnx
import pytest

import irtest
from irtest.ir import verify
from irtest.testing import onnx_respelling, respelling
from irtest.testing.fingerprint import fingerprint_difference
from tests.passes.support import inputs_for, outcome
from tests.random_graphs import Recipe

PAIRS = Path(__file__).parents[1] / "pairs"
MODULES = [Recipe(seed, tuple(range(seed * 8, seed * 8 + 8))) for seed in range(25)]
PROTOS = [
    *sorted(PAIRS.glob("*/?.onnxtxt"))[::5],
    *sorted(PAIRS.glob("[bl][ro][ao][np]*/a.onnxtxt")),
]


@pytest.mark.parametrize("how", respelling.RESPELLINGS)
def test_modules(how):
    changed, rng = 0, Random(0)
    for recipe in MODULES:
        module = recipe.build()
        start = respelling.bind_constants(module, rng, 0.5)
        other = respelling.RESPELLINGS[how](start, rng, 0.7)
        verify(other)
        assert fingerprint_difference(module, other) == []
        assert outcome(other, inputs_for(module)) == outcome(module, inputs_for(module))
        changed += str(other) != str(start)
    assert changed >= 5


@pytest.mark.parametrize("how", onnx_respelling.RESPELLINGS)
def test_onnx_models(how):
    changed, rng = 0, Random(0)
    for path in PROTOS:
        original = onnx.parser.parse_model(path.read_text())
        model = onnx_respelling.bind_constants(original, rng, 0.5)
        other = onnx_respelling.RESPELLINGS[how](model, rng, 0.7)
        onnx.checker.check_model(other, full_check=True)
        assert fingerprint_difference(irtest.load(original), irtest.load(other)) == [], path
        changed += other != model
    assert changed >= 5


def test_pinned_steps_keep_their_order():
    assert respelling.other_order([(), (), (), [0]], [0, 1], Random(0), 1.0) == [2, 0, 3, 1]


@pytest.mark.parametrize(
    "other",
    [
        "a = relu(x)\n    b = relu(x)\n    return subtract(a, exp(b))",
        "a = relu(x)\n    dead = tanh(x)\n    return subtract(a, exp(a))",
        "a = relu(x)\n    return subtract(exp(a), a)",
        "a = relu(x)\n    b = subtract(a, exp(a))\n    return a",
    ],
)
def test_more_than_spelling_is_a_difference(other):
    bodies = "a = relu(x)\n    return subtract(a, exp(a))", other
    assert fingerprint_difference(*(irtest.parse(f"def main(x: f32[2]):\n    {b}") for b in bodies))
