"""What has no lowering is refused, or run by PyTorch; it is never misread."""

import json

import pytest
import torch

import irtest
from irtest.frontends.torch import opaque
from irtest.ir import CannotRun
from tests.frontends.torch.support import assert_runs_like, check, export, floats, opaque_labels

X = floats(3, 4)


@torch.library.custom_op("irtest_tests::accumulate", mutates_args=["total"])
def accumulate(total: torch.Tensor, x: torch.Tensor, times: int) -> torch.Tensor:
    total.add_(x * times)
    return total.flip(0)


accumulate.register_fake(lambda total, x, times: torch.empty_like(total))


def test_an_argument_that_is_not_understood_is_not_ignored():
    module = check(lambda x: (x.round(decimals=1), x.round()), X, opaque=True)
    assert opaque_labels(module) == ["aten.round.decimals"]


def test_all_unsupported_ops_are_listed_at_once():
    with pytest.raises(irtest.Error) as caught:
        irtest.load(lambda x: x.round(decimals=1).lgamma(), (X,), opaque=False)
    assert "aten.round.decimals (its argument `decimals` is not understood)" in str(caught.value)
    assert "aten.lgamma.default at lgamma (test_opaque.py:" in str(caught.value)


def test_opaque_calls_are_compared_by_their_arguments():
    def verdict(decimals):
        pair = (lambda x: x.round(decimals=1)), (lambda x: x.round(decimals=decimals))
        return irtest.diff(*pair, example_inputs=(X,)).verdict

    assert (verdict(1), verdict(2)) == ("equivalent", "different")


def test_tuples_complex_numbers_and_sizes_that_depend_on_data():
    def model(x):
        return x.cummax(1), torch.fft.irfft(torch.fft.rfft(x) * 1j), x.round().unique() + 1

    module = irtest.parse(str(check(model, X, opaque=True)))
    assert_runs_like(module, model, X * 0)


def test_a_custom_op_that_changes_its_argument():
    def model(x):
        total = x.clone()
        return accumulate(total[1], x[0], 3), total

    check(model, X, opaque=True)
    assert_runs_like(irtest.load(export(model, X).run_decompositions()), model, X)


def test_ops_made_of_others_hold_at_every_size():
    def model(x):
        return x.sum_to_size(x.shape[0], 1), x.movedim(0, 1), x.diff()

    program = export(model, floats(3, 8), shapes=([torch.export.Dim.AUTO] * 2,))
    for shape in ((3, 8), (5, 7), (2, 4)):
        assert_runs_like(irtest.load(program), model, floats(*shape))


def test_random_opaque_ops_draw_the_same_numbers_on_both_sides():
    def model(x):
        return torch.poisson(x.abs()), torch.poisson(x.abs())

    run = irtest.compile(irtest.load(model, (X,)))
    (first, second), again = run(X.numpy()), run(X.numpy())
    assert (first == again[0]).all() and (first != second).any()


@pytest.mark.parametrize(
    ("op", "message"),
    [("aten.from_file.default", "takes text"), ("aten.nothing.default", "no op"), ("x", "payload")],
)
def test_a_payload_cannot_name_files_or_code(op, message):
    payload = json.dumps({"op": op, "arguments": {}, "seed": None}).encode()
    with pytest.raises(CannotRun, match=message):
        opaque.run(payload, [], ())
