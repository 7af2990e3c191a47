from pathlib import Path

import numpy as np
import pytest

import irtest
from irtest.testing.suite.retyping import in_precision

PAIRS = sorted((Path(__file__).parents[2] / "pairs").glob("*/a.onnxtxt"))


def test_inputs_weights_and_casts_take_the_new_dtype():
    text = "def main(x: {0}[2], k: i64[2]):\n    return add(add(x, cast(k, dtype={1!r})), 0.5)"
    single, half = (irtest.parse(text.format(*n)) for n in (("f32", "float32"), ("f16", "float16")))
    irtest.assert_structural_equal(in_precision(single, "float16"), half)
    assert in_precision(single, "float32") is single


def test_a_huge_mask_stays_finite():
    masked = irtest.parse("def main(x: f32[2]):\n    return softmax(add(x, -3e38), axis=0)")
    (y,) = irtest.compile(in_precision(masked, "float16"))(np.zeros(2, np.float16))
    assert y.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_the_corpus_converts(dtype):
    for path in PAIRS[::3]:
        module = irtest.load(path)
        given = [param.type.dtype for param in module.main.params]
        made = [param.type.dtype for param in in_precision(module, dtype).main.params]
        assert "float32" not in given or dtype in made, path
