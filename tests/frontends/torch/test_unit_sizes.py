"""Ops that act otherwise where a dynamic size is 1."""

import pytest
import torch
from torch.export import Dim

import irtest
from irtest.frontends.torch.program import lower_program
from irtest.frontends.torch.tracing import capture
from irtest.ir import If, RunError
from tests.frontends.torch.support import assert_runs_like, check, check_dynamic, floats

slow = pytest.mark.slow


def a_copy_that_is_written(x):
    y = x + 1
    y.t().contiguous().mul_(2)
    y.t().reshape(-1).add_(3)
    return y


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x.sum(1, True).squeeze().sigmoid(),
        pytest.param(lambda x: x.squeeze().softmax(0), marks=slow),
        pytest.param(lambda x: x[None].squeeze(-1).squeeze(-1), marks=slow),
        pytest.param(lambda x: x[1:].squeeze(0).clone().squeeze_(), marks=slow),
        pytest.param(a_copy_that_is_written, marks=slow),
    ],
)
def test_sizes_of_one(model):
    shapes = [(1, 4), (4, 1), (1, 1), (2, 2), (2, 1)]
    check_dynamic(model, (floats(5, 6),), *[(floats(*shape),) for shape in shapes])


def test_a_size_that_the_values_decide():
    def model(x):
        return (x > 0).nonzero().squeeze() + 1

    module = check(model, torch.tensor([1.0, -1, -1]))
    for x in ([1.0, 1, -1], [-1.0, -1, -1]):
        assert_runs_like(module, model, torch.tensor(x))


@slow
def test_no_branch_is_made_where_nothing_turns_on_it():
    def model(x):
        return (x + 1).t().contiguous().relu_().sum(1, True).squeeze(1)

    module = check_dynamic(model, (floats(5, 6),), (floats(1, 1),))
    assert not any(isinstance(binding.value, If) for binding in module.main.bindings)


@slow
def test_an_op_that_needs_the_squeezed_axis_fails():
    module = check_dynamic(lambda x: x.squeeze(0).sum(1), (floats(5, 6),))
    with pytest.raises(RunError, match=r"sum.*where a size is 1"):
        irtest.compile(module)(floats(1, 6).numpy())


@slow
def test_python_code_that_mends_the_rank_is_not_passed_over():
    def model(x):
        y = x.sum(1).squeeze()
        return y if y.ndim else y[None]

    with pytest.raises(irtest.Error, match=r"shapes \[\[1, 6\]\].*rank"):
        lower_program(*capture(model, (floats(5, 6),), ({0: Dim.AUTO},)), opaque=False)
