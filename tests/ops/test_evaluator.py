import numpy as np
import pytest

from irtest.ir import Builder, RunError, tensor
from irtest.ops.evaluator import Evaluator


def test_a_call_fails_unless_its_arguments_have_the_shapes_of_the_parameters():
    b = Builder()
    vector = tensor("float32", ["n"])
    b.function(b.op.add(b.param("x", vector), b.param("y", vector)), "f", public=False)
    p, q = (b.param(name, tensor("float32", [f"{name}_size"])) for name in "pq")
    main = b.function(b.call_function("f", p, q))
    evaluator, five = Evaluator(b.module()), np.ones(5, np.float32)
    assert evaluator.run(main, [five, five]).tolist() == [2] * 5
    with pytest.raises(RunError, match=r"y must be f32\[1\]"):
        evaluator.run(main, [five[:1], five])
