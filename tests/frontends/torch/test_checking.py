"""A lowering is held against real calls of its model."""

import random

import pytest
import torch
from attrs import evolve
from torch import nn

import irtest
from irtest.frontends.torch.node import RULES
from irtest.passes.state import has_state
from tests.frontends.torch.support import assert_runs_like, check, floats, opaque_labels

X = floats(2, 4)
slow = pytest.mark.slow


def test_an_assignment_to_data_moves_the_tensor_and_not_its_views():
    def model(x):
        y = x * 2
        row = y[0]
        y.data = y.sign()
        return y + 1, row

    check(model, X)


class Binary(nn.Linear):
    def forward(self, x):
        kept = self.weight.data
        self.weight.data = kept.sign()
        y = super().forward(x)
        self.weight.data = kept
        return y


@slow
def test_a_weight_that_is_swapped_out_and_back_is_no_state():
    layer = Binary(4, 3)
    for model in (layer, lambda x: layer(x)):
        assert not has_state(check(model, X).main)


def test_a_branch_that_only_an_export_takes_is_not_taken():
    def model(x):
        return x if torch.compiler.is_exporting() else x.clamp(max=30)

    assert_runs_like(irtest.load(model, (X,)), model, X * 100)


def untraceable(x):
    return x if torch.compiler.is_compiling() or x.min() > 0 else -x


TABLE = torch.ones(4)


def through_numpy(x):
    y = x * TABLE
    TABLE.numpy()[0] += 1
    return y


@pytest.mark.parametrize(
    ("model", "x", "cause"),
    [
        (through_numpy, X, "numpy"),
        # On ones, the two branches agree.
        pytest.param(untraceable, torch.ones(2, 4), "is_compiling", marks=slow),
        pytest.param(lambda x: x * random.random() * 1e3, X, "random numbers", marks=slow),
    ],
)
def test_a_trace_that_is_not_the_model_is_refused(model, x, cause):
    with pytest.raises(irtest.Error, match=cause):
        irtest.load(model, (x,))
    assert TABLE.tolist() == [1] * 4


@slow
def test_the_hooks_of_an_fx_module_are_traced():
    model = torch.fx.symbolic_trace(nn.Linear(4, 3))
    model.register_forward_hook(lambda module, inputs, y: y * 3)
    check(model, X)


def test_a_wrong_rule_gives_way_to_pytorch(monkeypatch):
    monkeypatch.setitem(RULES, "tanh", evolve(RULES["tanh"], lower=lambda n, x: n.op.sigmoid(x)))
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout(), nn.Linear(4, 2))
    assert opaque_labels(irtest.load(model, (X,))) == ["aten.tanh.default"]
    assert_runs_like(irtest.load(model.eval(), (X,)), model, X)
    with pytest.raises(irtest.Error, match=r"tanh.*disagrees with PyTorch"):
        irtest.load(model, (X,), opaque=False)


def chaotic(x):
    for _ in range(30):
        x = (x * 9).sin()
    return x, x.argmax(-1)


def ties(x):
    return x.relu().repeat(1, 9).topk(30).indices, (x.exp().log() == x).sum()


def flat_rows(x):
    return torch.layer_norm(x[:, :1].expand(2, 77) * 1.1, [77], eps=1e-12)


def deep(dtype):
    torch.manual_seed(0)
    layers = (nn.TransformerEncoderLayer(4, 2, 16) for _ in range(3))
    return nn.Sequential(*layers).to(dtype).eval()


@slow
@pytest.mark.parametrize(
    ("model", "x"),
    [
        (chaotic, X),
        (ties, X),
        (flat_rows, X),
        (lambda x: (x.log(), x / 0, x.new_empty(3)), X),
        (lambda x: torch.dropout(x, 0.5, True) + torch.randn_like(x), X),
        (deep(torch.bfloat16), X.bfloat16()),
        (deep(torch.float16), X.half()),
        (deep(torch.float32).train(), X),
    ],
)
def test_rounding_ties_and_chance_are_not_held_against_a_model(model, x):
    irtest.load(model, (x,), opaque=False)


@slow
def test_examples_need_only_have_the_right_shapes():
    table = nn.Embedding(3, 2)
    assert_runs_like(irtest.load(table, (torch.tensor([7]),)), table, torch.tensor([2]))
