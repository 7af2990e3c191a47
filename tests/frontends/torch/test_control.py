"""Branches, loops and regions."""

import pytest
import torch
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan

import irtest
from irtest.ir import RunError
from tests.frontends.torch.support import assert_runs_like, check, floats

X = floats(3, 4).abs()


def test_cond_takes_either_branch():
    def model(x):
        y = x.clone()
        row = y[0]
        y.mul_(2)
        return torch.cond(x.sum() > 0, lambda: (x.sin(), row + 1), lambda: (x.cos(), row * 3)), row

    def plain(x):
        y = x * 2
        return (x.sin(), y[0] + 1) if x.sum() > 0 else (x.cos(), y[0] * 3), y[0]

    module = irtest.load(model, (X,), opaque=False)
    assert_runs_like(module, plain, X)
    assert_runs_like(module, plain, -X)


def test_a_fault_in_the_branch_that_the_example_does_not_take():
    def model(factor):
        return lambda x: torch.cond(x.sum() > 0, lambda: x.sin(), lambda: x * factor)

    assert irtest.diff(model(2), model(3), example_inputs=(X,)).verdict == "different"


def test_loops():
    def model(x):
        start = (torch.tensor(0), x)
        doubled = torch.while_loop(lambda i, y: y.sum() < 99, lambda i, y: (i + 1, y * 2), start)
        scanned = scan(lambda total, row: (total + row, total * row), x[0].clone(), x)
        return doubled, scanned, map_rows(lambda row: row.cumsum(0), x)

    def plain(x):
        trips = int((99 / x.sum()).log2().ceil())
        totals = x[0] + x.cumsum(0)
        return torch.tensor(trips), x * 2**trips, totals[-1], (totals - x) * x, x.cumsum(1)

    module = irtest.load(model, (X,), opaque=False)
    assert_runs_like(module, plain, X)
    assert_runs_like(module, plain, X / 5)


def test_regions_without_gradients_and_in_mixed_precision():
    def model(x):
        with torch.no_grad():
            y = x + 1
        with torch.autocast("cpu", torch.bfloat16):
            narrow = y @ x.T
            with torch.autocast("cpu", enabled=False):
                wide = y @ x.T
        return narrow, wide

    check(model, X)


def test_an_assertion_limits_the_inputs():
    def model(x):
        torch._assert_async(x.min() >= 0, "negative")
        return x + 1

    with pytest.raises(RunError, match=r'test_control.*the assertion "negative" does not hold'):
        irtest.compile(check(model, X))(-X.numpy())
    assert irtest.diff(lambda x: x + 1, model, example_inputs=(X,)).verdict == "different"
    assert irtest.diff(model, lambda x: x + 1, example_inputs=(X,)).verdict == "equivalent"


@pytest.mark.parametrize("draw", [torch.rand_like, lambda row: torch.poisson(row + 1e4)])
def test_each_trip_draws_other_numbers(draw):
    def model(x):
        return scan(lambda count, row: (count + 1, draw(row)), torch.zeros(()), x)[1]

    x = torch.zeros(3, 8)
    (rows,) = irtest.compile(irtest.load(model, (x,)))(x.numpy())
    assert len({tuple(row) for row in rows.tolist()}) == 3
