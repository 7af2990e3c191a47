"""Faults that drawn inputs do not show, and the legal rewrites that resemble them."""

import copy

import numpy as np
import pytest
import torch
from attrs import evolve
from torch import nn

import irtest
from irtest.compare import budgets
from tests.gradients.torch_models import diff, through


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """A threshold that is out of reach takes all the work that is allowed for it."""
    torch.manual_seed(0)
    monkeypatch.setattr(budgets, "DEFAULT", evolve(budgets.DEFAULT, solving=6e4, climbing=5e4))


def score(x):
    """No bound shows that this stays below 6, and no input brings it there."""
    return (x.sin() + x.cos()).sum(1)


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clamp(max=6)

    @staticmethod
    def backward(ctx, g):
        return g


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (lambda y: y.clamp(max=6), StraightThrough.apply),
        (lambda y: torch.where(y > 6, y * y, y), lambda y: torch.where(y > 6, y * y.detach(), y)),
        (lambda y: (y - 6).relu(), lambda y: through(lambda g, x: 2 * g)((y - 6).relu())),
        (through(lambda g, y: g * (y < 6)), through(lambda g, y: g * (y < 7))),
    ],
)
def test_a_threshold_out_of_reach_is_open_if_the_gradients_part_there(a, b):
    report = diff(lambda x: a(score(x)), lambda x: b(score(x)), trials=4)
    assert report.verdict == "inconclusive"
    assert report.open


def test_a_threshold_out_of_reach_is_cleared_if_both_sides_treat_it_alike():
    def a(x):
        return score(x).clamp(max=6).tanh()

    def b(x):
        return 2 * (2 * score(x).clamp(max=6)).sigmoid() - 1

    assert diff(a, b, trials=4).verdict == "equivalent"
    lowered = irtest.load(a, (torch.ones(3, 4),))
    assert diff(a, lowered, trials=4).verdict == "equivalent"


@pytest.mark.parametrize(
    "backward",
    [
        lambda g, x: g * ((x.sum(1, keepdim=True) - 37.5).abs() > 0.5),
        lambda g, x: torch.where((x > 411) & (x < 433), 0, g),
    ],
)
def test_a_threshold_that_only_a_custom_backward_has_is_aimed_at(backward):
    fault = through(backward)
    assert diff(torch.sin, lambda x: fault(x).sin(), trials=4).verdict == "different"


def test_a_threshold_in_a_hook_is_aimed_at():
    def b(x):
        y = x * 2
        if y.requires_grad:
            y.register_hook(lambda g: g * ((y.detach() - 822).abs() > 9))
        return y

    assert diff(lambda x: x * 2, b, trials=4).verdict == "different"


def test_a_fault_too_narrow_to_tell_from_a_kink_is_open():
    fault = through(lambda g, x: g * ((x - 3).abs() > 1e-4))
    assert diff(torch.sin, lambda x: fault(x).sin(), trials=4).verdict == "inconclusive"


def test_a_clip_of_the_cotangent_past_every_scale_is_open():
    fault = through(lambda g, x: g.clamp(-1e20, 1e20))
    report = diff(torch.sin, lambda x: fault(x).sin(), trials=4)
    assert "1e+20" in report.open[0].unreached


@pytest.mark.parametrize(
    "backward",
    [
        lambda g, x: g * 0 if (x.sum() - 411).abs() < 1 else g,
        lambda g, x: g * torch.from_numpy(np.abs(x.detach().numpy() - 411) > 1),
    ],
)
def test_a_backward_that_cannot_be_traced_is_judged_on_given_inputs_only(backward):
    fault = through(backward)
    pair = torch.sin, lambda x: fault(x).sin()
    assert "cannot be traced" in diff(*pair, trials=4).open[0].unreached
    assert diff(*pair, inputs=(torch.randn(3, 4),)).verdict == "equivalent"


def test_a_gradient_that_is_cut_past_a_position_is_found():
    class Window(nn.Module):
        def __init__(self, cut):
            super().__init__()
            self.cut = cut

        def forward(self, x):
            return torch.where(torch.arange(x.shape[0]) * 3 > 7000, self.cut(x), x).sin()

    example, sizes = (torch.ones(5),), ([torch.export.Dim("tokens")],)
    a, b = (
        torch.export.export(Window(cut), example, dynamic_shapes=sizes)
        for cut in (torch.clone, torch.detach)
    )
    assert irtest.diff(a, b, grad=True, trials=4).verdict == "different"
    assert irtest.diff(a, irtest.load(a), grad=True, trials=4).verdict == "equivalent"


@pytest.mark.parametrize(
    ("slope", "verdict"),
    [
        (lambda x: x / (x * x + 1e-14).sqrt(), "different"),
        (lambda x: x.sign() * 3 / 3, "equivalent"),
    ],
)
def test_extreme_input_is_judged_where_an_op_has_no_gradient_rule(slope, verdict):
    """The first is the slope of `abs` only where x is far from 1e-7."""
    spoiled = through(lambda g, x: g * slope(x) * x.sign())
    pair = torch.special.i0e, lambda x: torch.special.i0e(spoiled(x))
    assert diff(*pair).verdict == verdict


class Gated(nn.Module):
    """Two norms, whose weights all start as ones and whose biases start as zeros."""

    def __init__(self, names, fault=lambda p, q: (p, q)):
        super().__init__()
        self.names, self.fault = names, fault
        for name in names:
            self.add_module(name, nn.LayerNorm(4))

    def forward(self, x):
        first, second = map(self.get_submodule, self.names)
        p, q = self.fault(first.weight, second.weight)
        norm = nn.functional.layer_norm
        return norm(x, [4], p, first.bias) * norm(x.sin(), [4], q, second.bias).tanh()


class Crossed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, p, q):
        return p.clone(), q.clone()

    @staticmethod
    def backward(ctx, p, q):
        return q, p


@pytest.mark.parametrize(
    "fault", [Crossed.apply, lambda p, q: (through(lambda g, x: g[[1, 0, 2, 3]])(p), q)]
)
def test_a_gradient_that_goes_to_another_weight_with_the_same_value_is_found(fault):
    pair = Gated(["p", "q"]), Gated(["u", "v"], fault)
    report = diff(*pair, trials=4)
    assert report.verdict == "different"
    assert diff(*pair, inputs=report.witness).gaps == report.gaps


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_renamed_weights_with_the_same_values_agree_and_are_left_alone(dtype):
    a, b = Gated(["p", "q"]).to(dtype), Gated(["v", "u"]).to(dtype)
    before = copy.deepcopy(b.state_dict())
    assert diff(a, b, dtype, trials=8).verdict == "equivalent"
    assert all(torch.equal(x, before[name]) for name, x in b.state_dict().items())


def test_a_deep_network_needs_no_input_that_reaches_its_last_clips():
    blocks = ((nn.Linear(4, 4), nn.ReLU6(), nn.Linear(4, 4), nn.Hardswish()) for _ in range(3))
    net = nn.Sequential(*(layer for block in blocks for layer in block))
    lowered = irtest.load(net, (torch.ones(3, 4),))
    assert diff(net, lowered, trials=4).verdict == "equivalent"


def test_a_straight_through_clip_deep_in_a_network_does_not_pass():
    blocks = ((nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 4)) for _ in range(3))
    net = nn.Sequential(*(layer for block in blocks for layer in block))
    pair = lambda x: (4 * net(x)).clamp(max=6), lambda x: StraightThrough.apply(4 * net(x))
    report = diff(*pair, trials=4)
    assert "above 6" in report.open[0].unreached


def test_an_output_whose_size_the_values_decide_has_its_gradient_traced():
    pair = lambda x: x[x > 0].sin(), lambda x: through(lambda g, x: g * 3 / 3)(x)[x > 0].sin()
    assert diff(*pair, trials=4).verdict == "equivalent"


@pytest.mark.slow
def test_a_gradient_that_is_dropped_for_one_token_is_found():
    a, b = nn.Embedding(30_000, 2), nn.Embedding(30_000, 2, padding_idx=12_345)
    b.load_state_dict(a.state_dict())
    example = (torch.ones(3, dtype=torch.long),)
    report = irtest.diff(a, b, example_inputs=example, grad=True, trials=4)
    assert 12_345 in report.witness["input"]
