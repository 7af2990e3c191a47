"""Faults that only autograd knows of, and the legal rewrites that resemble them."""

import copy

import pytest
import torch
from torch import nn

import irtest
from tests.gradients.torch_models import diff, through


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "backward",
    [
        lambda g, x: g.clamp(-100, 100),
        lambda g, x: g.clamp(-1e6, 1e6),
        lambda g, x: torch.where(g.abs() < 1e-7, 0, g),
    ],
)
def test_a_backward_that_is_not_linear_is_a_difference_that_replays(backward):
    fault = through(backward)
    pair = torch.sin, lambda x: fault(x.sin())
    report = diff(*pair)
    assert report.verdict == "different"
    assert "cotangent is scaled" in report.notes[-1]
    assert diff(*pair, inputs=report.witness).gaps == report.gaps


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("factor", "verdict"), [(0, "different"), (1, "equivalent")])
def test_few_bits_excuse_rounding_but_not_a_lost_gradient(dtype, factor, verdict):
    scaled = through(lambda g, x: g * factor)
    report = diff(nn.functional.silu, lambda x: scaled(x * x.sigmoid()), dtype)
    assert report.verdict == verdict


def test_a_gap_that_only_a_vast_allowance_excuses_clears_nothing():
    spoiled = through(lambda g, x: g * 1.01)
    report = diff(lambda x: (x + 3e4).sin(), lambda x: spoiled((x + 3e4).sin()), trials=6)
    assert report.verdict == "inconclusive"
    assert "a fault would pass" in report.open[0].unreached


def test_a_gradient_that_is_wrong_only_past_a_clip_is_found():
    def a(x):
        return (x.sin().sum(1) * 10).clamp(max=39.5)

    def b(x):
        y = x.sin().sum(1) * 10
        return y + (y.clamp(max=39.5) - y).detach()

    assert diff(a, b, trials=2).verdict == "different"


def test_a_shared_clip_that_no_input_reaches_leaves_nothing_open():
    def a(x):
        return (x.sin() + x.cos()).clamp(max=1.9)

    assert diff(a, a, trials=4).verdict == "equivalent"


class Heads(nn.Module):
    """Two layers side by side, each before a norm."""

    def __init__(self):
        super().__init__()
        self.p, self.q = nn.Linear(4, 4), nn.Linear(4, 4)
        self.norms = nn.ModuleList([nn.LayerNorm(4), nn.LayerNorm(4)])
        self.unused = nn.Linear(2, 2)

    def forward(self, x):
        return self.norms[0](self.p(x)) * self.norms[1](self.q(x)).tanh()


class Fused(nn.Module):
    """`Heads` with one transposed matrix, and every parameter under another name."""

    def __init__(self, heads, on_weight=lambda w: w):
        super().__init__()
        self.w = nn.Parameter(torch.cat([heads.p.weight, heads.q.weight]).T.detach().contiguous())
        self.c = nn.Parameter(torch.cat([heads.p.bias, heads.q.bias]).detach())
        self.second, self.first = nn.LayerNorm(4), nn.LayerNorm(4)
        self.on_weight = on_weight

    def forward(self, x):
        p, q = (x @ self.on_weight(self.w) + self.c).chunk(2, 1)
        return self.first(p) * self.second(q).tanh()


def test_fused_and_renamed_parameters_agree():
    heads = Heads()
    assert diff(heads, Fused(heads), trials=30).verdict == "equivalent"


@pytest.mark.parametrize("fault", [torch.detach, through(lambda g, x: g * 1.01)])
def test_a_fault_in_a_fused_parameter_is_found(fault):
    heads = Heads()
    report = diff(heads, Fused(heads, fault), trials=4)
    assert (report.verdict, report.gaps[0].output) == ("different", "gradient of p.weight")


def test_a_fused_parameter_that_is_frozen_is_a_difference():
    heads = Heads()
    fused = Fused(heads)
    fused.c.requires_grad_(False)
    assert diff(heads, fused).gaps[0].output == "gradient of p.bias"


def test_a_kernel_that_loses_digits_on_extreme_input_is_no_fault_of_the_gradient():
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(8, 8))
    other = copy.deepcopy(net).to(memory_format=torch.channels_last)
    example = (torch.ones(2, 3, 16, 16),)
    report = irtest.diff(net, other, example_inputs=example, grad=True, trials=6)
    assert report.verdict == "equivalent"


def test_a_renamed_parameter_must_be_frozen_on_both_sides_or_on_neither():
    layer = nn.Linear(4, 2)
    frozen = nn.Sequential(copy.deepcopy(layer))
    frozen[0].bias.requires_grad_(False)
    assert diff(layer, frozen).gaps[0].output == "gradient of bias"
    assert diff(frozen, layer).gaps[0].output == "gradient of 0.bias"


def test_the_weights_that_a_function_holds_are_compared():
    layer = nn.Linear(4, 2)
    assert diff(layer, lambda x: x @ layer.weight.T + layer.bias, trials=4).verdict == "equivalent"
    assert diff(layer, lambda x: x @ layer.weight.T + layer.bias.detach()).verdict == "different"


def test_parameters_with_other_values_are_open_until_they_are_frozen():
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, eps=0.1)).eval()
    folded = nn.utils.fuse_linear_bn_eval(*net)
    report = diff(net, folded, trials=4)
    assert report.verdict == "inconclusive"
    assert "0.weight in a" in report.open[0].op
    pair = net.requires_grad_(False), folded.requires_grad_(False)
    assert diff(*pair, trials=4).verdict == "equivalent"


def test_a_module_that_updates_its_statistics_has_its_weights_compared():
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    other = copy.deepcopy(net)
    assert diff(net, other, trials=4).verdict == "equivalent"
    other[0].weight.requires_grad_(False)
    assert diff(net, other, trials=4).verdict == "different"


def test_a_token_that_pytorch_refuses_does_not_count():
    net = nn.Sequential(nn.Embedding(20, 4), nn.Tanh())
    example = (torch.ones(2, 3, dtype=torch.long),)
    report = irtest.diff(net, copy.deepcopy(net), example_inputs=example, grad=True)
    assert report.verdict == "equivalent"


@pytest.mark.slow
def test_the_rounding_of_a_fused_attention_kernel_is_no_difference():
    block = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, activation="gelu").eval()
    x = torch.randn(2, 5, 16)
    report = irtest.diff(block, irtest.load(block, (x,)), example_inputs=(x,), grad=True, trials=70)
    assert report.verdict == "equivalent"
