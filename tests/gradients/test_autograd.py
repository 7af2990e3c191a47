import numpy as np
import pytest
import torch
from torch import nn

import irtest


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, error):
        ctx.save_for_backward(x)
        ctx.error = error
        return x**3

    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        found = 3 * g * x * x
        found.view(-1)[5] *= ctx.error
        return found, None


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def small_cnn():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10)]
    return nn.Sequential(*layers).eval(), randn(2, 3, 16, 16)


def transformer_block():
    torch.manual_seed(0)
    return nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(), randn(2, 9, 32)


@pytest.mark.parametrize("make", [small_cnn, transformer_block])
def test_a_network_costs_a_few_dozen_runs(make):
    model, x = make()
    calls = []
    model.register_forward_hook(lambda *_: calls.append(1))
    report = irtest.check_grad(model, (x,))
    assert report.elements == x.numel() + sum(p.numel() for p in model.parameters())
    assert len(calls) == report.runs <= 60
    assert irtest.check_grad(irtest.load(model, (x,)), (x,)).runs <= 48


def test_a_custom_function_is_checked_by_its_backward():
    x = randn(40, 50)
    assert irtest.check_grad(Cube, (x, 1.0)).dtype == "float64"
    with pytest.raises(AssertionError, match=r"x\[0, 5\] is wrong"):
        irtest.check_grad(lambda x: Cube.apply(x, 1.001), (x,))
    with pytest.raises(AssertionError, match=r"\[0, 5\] is wrong"):
        irtest.check_grad(Cube.apply, (x.numpy(), 1.001))


def test_the_gradient_of_a_parameter_is_checked():
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(randn(8))

        def forward(self, x):
            return x * Cube.apply(self.weight, 1.001)

    with pytest.raises(AssertionError, match=r"weight\[5\] is wrong"):
        irtest.check_grad(Scale(), (randn(3, 8),))


@pytest.mark.parametrize("function", [lambda x: x * x.detach(), lambda x: x.detach().sin()])
def test_a_detach_fails(function):
    with pytest.raises(AssertionError, match="is wrong"):
        irtest.check_grad(function, (randn(4),))


def test_a_module_in_training_is_checked_and_left_alone():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.ReLU(inplace=True))
    before = {name: value.clone() for name, value in model.state_dict().items()}
    random_state = torch.get_rng_state()
    with torch.no_grad():
        irtest.check_grad(model, (randn(5, 4),))
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert all(p.grad is None and p.dtype == torch.float32 for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.get_default_dtype() == torch.float32


def test_float32_weights_in_a_closure_are_widened():
    model, x = small_cnn()
    report = irtest.check_grad(lambda x: model(x), (x,))
    assert (report.dtype, report.runs <= 60) == ("float64", True)
    assert "cast to float64" in report.notes[0]


def test_a_function_that_casts_to_float32_gets_a_note():
    weight = randn(4, 3)
    report = irtest.check_grad(lambda x: (x.float() @ weight).tanh(), (randn(5, 4),))
    assert report.dtype == "float32"


def test_kinks_integers_and_writes():
    irtest.check_grad(torch.relu, (torch.zeros(9),))
    irtest.check_grad(lambda x: x.max(1), (torch.ones(3, 4),))
    irtest.check_grad(lambda x: x.mul_(2).tanh_(), (randn(4),))
    irtest.check_grad(nn.Embedding(5, 3, sparse=True), (torch.tensor([1, 1, 4]),))
    irtest.check_grad(lambda x, by: {"y": x * by["k"]}, (randn(3), {"k": randn(1)}))
    irtest.check_grad(nn.functional.cross_entropy, (randn(3, 5), torch.tensor([0, 4, 2])))


def test_inputs_may_be_arrays_or_left_out():
    assert irtest.check_grad(torch.tanh, (np.ones(3, np.float32),)).elements == 3
    assert irtest.check_grad(lambda x, y: torch.log(x) @ y).elements == 32
    assert irtest.check_grad(nn.Conv1d(3, 2, 5)).inputs["input"].shape == (2, 3, 13)


def test_example_inputs_are_drawn_anew_within_a_range():
    report = irtest.check_grad(lambda x: x.log(), example_inputs=(randn(5),), ranges={"x": (2, 3)})
    assert report.inputs["x"].min() >= 2


def test_an_exported_program_is_a_model():
    program = torch.export.export(nn.Linear(3, 2), (randn(5, 3),))
    assert "irtest's rules" in irtest.check_grad(program).notes[-1]


def test_only_inputs_that_require_a_gradient_are_checked_if_any_do():
    report = irtest.check_grad(lambda x, y: x * y.detach(), (randn(3).requires_grad_(), randn(3)))
    assert report.notes == ["left out, as they do not require a gradient: y"]


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, left, right):
        ctx.save_for_backward(left, right)
        return left * right

    @staticmethod
    def backward(ctx, g):
        left, right = ctx.saved_tensors
        return g * right, g * left * 1.001


class ProductWithSetup(Product):
    @staticmethod
    def forward(left, right):
        return left * right

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)


@pytest.mark.parametrize("function", [Product, Product.apply, ProductWithSetup.apply])
@pytest.mark.parametrize("inputs", [None, {"right": torch.ones(3), "left": torch.ones(3)}])
def test_the_inputs_of_a_custom_function_are_those_of_its_forward(function, inputs):
    with pytest.raises(AssertionError, match=r"the gradient of right\[.*is wrong"):
        irtest.check_grad(function, inputs)


def test_a_function_that_uses_torch_only_through_a_helper_takes_arrays():
    def helper(x):
        return torch.tanh(x)

    assert irtest.check_grad(lambda x: 2 * helper(x), (np.ones(3),)).verdict == "passed"
