"""Blocked layouts, and the index maps that lead to them."""

import numpy as np
import pytest
from tvm import relax
from tvm.relax import op

import irtest
from tests.frontends.relax.support import (
    assert_same,
    f32,
    inputs_of,
    machine_of,
    module_of,
    opaque_calls,
    run_in_tvm,
)

X, BLOCKED, W = f32(2, 8, 5), f32(1, 2, 5, 5, 4), f32(8, 8, 2, 2)
IMAGE = f32(1, 8, 5, 5)
CASES = {
    "cut": lambda x=X: op.layout_transform(x, lambda i, j, k: (i, j // 4, k, j % 4)),
    "cut_twice": lambda x=X: op.layout_transform(
        x, lambda i, j, k: (j % 2, k, j // 4, i, j % 4 // 2)
    ),
    "joined": lambda x=X: op.layout_transform(x, lambda i, j, k: (j * 2 + i, k)),
    "padded": lambda x=X: op.layout_transform(x, lambda i, j, k: (k // 3, i, j, k % 3), 7.0),
    "pool": lambda x=BLOCKED: op.nn.max_pool2d(x, 2, layout="NCHW4c"),
}


def test_blocks_are_laid_out_as_tvm_does():
    machine = machine_of(module_of(**CASES))
    for name, case in CASES.items():
        arrays = inputs_of(case).values()
        for symbolic in ((), (5,)):
            run = irtest.compile(irtest.load(module_of(symbolic, main=case), opaque=False))
            assert_same(run(*arrays), run_in_tvm(machine[name], *arrays))


def test_a_map_that_does_more_than_move_digits_is_left_to_tvm():
    skewed = module_of(main=lambda x=X: op.layout_transform(x, lambda i, j, k: (i, j * 9 + k)))
    assert len(opaque_calls(irtest.load(skewed))) == 1


@pytest.mark.parametrize("layouts", [["NCHW4c", "OIHW4o"], ["NHWC2c", "OHWI2i4o"]])
def test_a_blocked_convolution_is_the_plain_one(layouts):
    before = module_of(main=lambda x=IMAGE, w=W: op.nn.relu(op.nn.conv2d(x, w)))
    convert = relax.transform.ConvertLayout({"relax.nn.conv2d": layouts})
    assert layouts[0] in convert(before).script()
    assert irtest.diff(before, convert(before)).verdict == "equivalent"


def test_a_block_is_the_inner_part_of_its_axis():
    def blocked(order):
        def main(x=IMAGE, w=W):
            x = op.permute_dims(op.reshape(x, (1, *order[1], 5, 5)), order[0])
            return op.nn.conv2d(x, w, data_layout="NCHW4c", out_layout="NCHW")

        return irtest.compile(irtest.load(module_of(main=main), opaque=False))(IMAGE, W)[0]

    plain = irtest.compile(module_of(main=lambda x=IMAGE, w=W: op.nn.conv2d(x, w)))(IMAGE, W)[0]
    np.testing.assert_allclose(blocked(([0, 1, 3, 4, 2], (2, 4))), plain, rtol=1e-5, atol=1e-5)
    assert not np.allclose(blocked(([0, 2, 3, 4, 1], (4, 2))), plain, atol=0.1)


def test_padding_a_bias_that_may_be_broadcast_is_found():
    bias = f32(1, 3, 1, 1)
    before = module_of((3,), main=lambda x=IMAGE, w=W, b=bias: op.nn.conv2d(x, w) + b)
    after = relax.transform.ConvertLayout({"relax.nn.conv2d": ["NCHW4c", "OIHW4o"]})(before)
    report = irtest.diff(before, after)
    assert (report.verdict, report.witness["b"].shape[1]) == ("different", 1)
