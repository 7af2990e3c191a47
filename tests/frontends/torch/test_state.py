"""What a model writes is lowered too: over several calls, the graph does what PyTorch does."""

import collections
import copy
import inspect
import types

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import irtest
from irtest.frontends.torch.eager.snapshot import Snapshot
from irtest.passes import state
from tests.frontends.torch.support import arrays, assert_same, floats

X = floats(2, 4)
slow = pytest.mark.slow


class Keeps(nn.Module):
    def __init__(self, step, buffers=(), **attributes):
        super().__init__()
        self.step = step
        for name, value in attributes.items():
            self.register_buffer(name, value) if name in buffers else setattr(self, name, value)

    def forward(self, x):
        return self.step(self, x)


def assert_follows(module, model, labels, shape=(2, 4), calls=6):
    """Feeds each call of the lowering what the one before has written."""
    irtest.ir.verify(module)
    held = {label: default.data for label, default in state.defaults(module.main).items()}
    assert sorted(held) == sorted(state.writes(module.main)) == sorted(labels)
    run = irtest.compile(state.all_explicit(module))
    for seed in range(calls):
        x = floats(*shape, seed=seed + 1)
        results = run(x.numpy(), *held.values())
        count = len(results) - len(held)
        assert_same(results[:count], arrays(model(x)))
        held |= zip(state.writes(module.main), results[count:], strict=True)
    return held


def in_place(self, x):
    y = x + self.h
    self.h[1].t().mul_(0.5).add_(x[0])
    return y


def through_out(self, x):
    torch.add(self.h, x, out=self.h)
    return self.h * 2


def by_index(self, x):
    self.h[self.at % 2] = x[0]
    self.at += 1
    return self.h.sum(0)


def reassigned(self, x):
    y = x + self.h
    self.h = 0.5 * y
    return y


def swapped(self, x):
    self.h, self.g = self.g + x, self.h
    return self.g


def in_containers(self, x):
    self.items[1].add_(x)
    self.table["h"] = self.table["h"] * 0.5 + self.pair[0]
    self.pair = (self.pair[1] + x, self.pair[0])
    return self.items[1] + self.table["h"]


def through_a_kept_view(self, x):
    self.row.add_(x[0])
    return self.h * 1


def from_none(self, x):
    self.h = torch.tanh(x + (torch.zeros_like(x) if self.h is None else self.h))
    return self.h


def average(self, x):
    self.h = x if self.h is None else 0.9 * self.h + 0.1 * x
    return self.h * 1


def growing(self, x):
    self.h = x if self.h is None else torch.cat([self.h, x])
    return (x @ self.h.T).softmax(-1) @ self.h


def windowed(self, x):
    self.h, self.g = torch.cat([self.h, x])[-9:], torch.cat([self.g, -x])[-9:]
    return (x @ self.h.T).softmax(-1) @ self.g


def counting(self, x):
    self.n += 1
    return x / self.n


def flagged(self, x):
    y, self.first = x if self.first else 2 * x, False
    return y


def by_data(self, x):
    self.w.data = self.w.data * 0.5 + x
    return self.w * 2


def zeros():
    return torch.zeros(2, 4)


def with_view():
    h = zeros()
    return Keeps(through_a_kept_view, h=h, row=h[1])


def containers():
    return Keeps(in_containers, items=[0, zeros()], table={"h": zeros()}, pair=(zeros(), zeros()))


MODELS = [
    (lambda: Keeps(in_place, "h", h=zeros()), ["h"]),
    (lambda: Keeps(reassigned, h=zeros()), ["h"]),
    (lambda: Keeps(growing, h=None), ["h"]),
    (lambda: Keeps(counting, n=0), ["n"]),
]
MORE_MODELS = [
    (lambda: Keeps(in_place, h=zeros()), ["h"]),
    (lambda: Keeps(through_out, "h", h=zeros()), ["h"]),
    (lambda: Keeps(by_index, ("h", "at"), h=zeros(), at=torch.tensor([0])), ["h", "at"]),
    (lambda: nn.Sequential(Keeps(reassigned, "h", h=zeros())), ["0.h"]),
    (lambda: Keeps(swapped, "hg", h=zeros(), g=X.clone()), ["h", "g"]),
    (containers, ["items.1", "table.h", "pair.0", "pair.1"]),
    (with_view, ["h"]),
    (lambda: Keeps(from_none, h=None), ["h"]),
    (lambda: Keeps(average, h=None), ["h", "was_called"]),
    (lambda: Keeps(growing, h=torch.empty(0)), ["h"]),
    (lambda: Keeps(growing, "h", h=floats(1, 4)), ["h"]),
    (lambda: Keeps(windowed, h=torch.zeros(0, 4), g=torch.zeros(0, 4)), ["h", "g"]),
    (lambda: Keeps(counting, n=0.5), ["n"]),
    (lambda: Keeps(flagged, first=True), ["was_called"]),
    (lambda: Keeps(by_data, w=nn.Parameter(zeros())), ["w"]),
]


@pytest.mark.parametrize(
    ("make", "labels"), [*MODELS, *(pytest.param(*case, marks=slow) for case in MORE_MODELS)]
)
def test_state_is_carried_from_call_to_call(make, labels):
    model = make()
    module = irtest.load(model, (X,), opaque=False)
    assert_same(irtest.compile(module)(X.numpy()), arrays(make()(X)))
    # Loading has left the model at its start, or the calls would be out of step.
    assert_follows(module, model, labels)


@slow
@pytest.mark.parametrize(
    "form",
    [
        lambda model: torch.export.export(model, (X,)),
        lambda model: torch.export.export(model, (X,)).run_decompositions(),
        lambda model: torch.export.export(model, (X,)).module(),
        lambda model: torch.export.export(model, (X,)).run_decompositions().module(),
        lambda model: lambda x: model(x),
    ],
)
def test_every_form_of_a_model_has_the_same_state(form):
    steps = Keeps(by_index, ("h", "at"), h=zeros(), at=torch.tensor([0]))
    model = nn.Sequential(nn.BatchNorm1d(4, momentum=0.3), steps)
    module = irtest.load(form(copy.deepcopy(model)), (X,))
    buffers = dict(model.named_buffers())
    held = assert_follows(module, model, buffers)
    assert_same([held[name] for name in buffers], arrays(list(buffers.values())))


@pytest.mark.parametrize(
    "norm",
    [
        nn.BatchNorm1d(3, momentum=None),
        pytest.param(nn.InstanceNorm1d(3, track_running_stats=True), marks=slow),
    ],
)
def test_running_statistics(norm):
    module = irtest.load(norm, (floats(2, 3, 4),), opaque=False)
    held = assert_follows(module, norm, state.writes(module.main), (2, 3, 4))
    assert_same([held[name] for name in held], arrays([getattr(norm, name) for name in held]))
    assert {"running_mean", "running_var"} <= held.keys()


@slow
def test_state_in_a_closure():
    total, last = torch.zeros(4), zeros()

    def model(x):
        nonlocal last
        total[:2] += x[0, :2]
        y, last = last + total, x * 2
        return y

    assert_follows(irtest.load(model, (X,)), model, ["total", "last"])


@slow
@pytest.mark.parametrize("exported", [False, True])
def test_tied_buffers_are_one_piece_of_state(exported):
    h = zeros()
    model = nn.Sequential(Keeps(in_place, "h", h=h), Keeps(in_place, "h", h=h))
    module = irtest.load(torch.export.export(model, (X,)) if exported else model, (X,))
    assert_follows(module, model, ["0.h"])


def test_a_write_names_its_op_and_its_target():
    def model(boxes):
        boxes.view(-1)[2:].neg_()
        return boxes + 1

    module = irtest.load(model, (X,))
    line = inspect.getsourcelines(model)[1] + 1
    assert state.writes(module.main)["boxes"].sources == (f"neg_ (test_state.py:{line})", "boxes")
    expected = X.clone()
    assert_same(
        irtest.compile(state.all_explicit(module))(X.numpy()), arrays([model(expected), expected])
    )


@slow
def test_a_functionalised_program_writes_to_its_input():
    program = torch.export.export(Keeps(lambda _, x: x.relu_() * 2), (X.clone(),))
    module = state.all_explicit(irtest.load(program.run_decompositions()))
    assert_same(irtest.compile(module)(X.numpy()), arrays([X.relu() * 2, X.relu()]))


def harmless(self, x):
    if self.mask is None or len(self.mask) < len(x):
        self.mask, self.size = torch.ones(len(x), 4).tril(), len(x)
    self.calls += 1
    self.last, self.seen = x.detach(), x.sum()
    self.log.append(x.mean())
    return x * self.mask


def test_memos_stashes_and_idle_counters_are_not_state():
    model = Keeps(harmless, mask=None, calls=0, last=zeros(), log=[])
    module = irtest.load(model, (X,))
    assert (model.mask, model.calls, model.log, hasattr(model, "seen")) == (None, 0, [], False)
    assert_follows(module, model, [])


@slow
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("mask", [None, torch.ones(1, 4)])
def test_a_memo_in_a_buffer_is_not_state(mask, nested):
    model = Keeps(harmless, ["mask"], mask=mask, calls=0, log=[])
    assert_follows(irtest.load(nn.Sequential(model) if nested else model, (X,)), model, [])


@slow
def test_a_tensor_that_is_replaced_in_the_callers_dict_is_written():
    def model(x, held):
        held["h"] = held["h"] + x
        return x * 2

    module = state.all_explicit(irtest.load(model, (X, {"h": zeros()})))
    assert_same(irtest.compile(module)(X.numpy(), X.numpy() * 3), arrays([X * 2, X * 4]))


def warming_up(self, x):
    self.n += 1
    return x if self.n < 1000 else 2 * x


def delayed(self, x):
    self.past.append(x)
    return x + self.past[-50] if len(self.past) >= 50 else x


def evicting(self, x):
    self.h = torch.cat([self.h, x])
    if self.h.shape[0] > 64:
        self.h = self.h[2:]
    return self.h.sum(0)


@slow
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Keeps(warming_up, n=0), "state in n, .*Python code acts on its value"),
        (Keeps(delayed, past=[]), "state in past, .*another item"),
        (Keeps(delayed, past=collections.deque(maxlen=50)), "state in past, .*another item"),
        (Keeps(warming_up, n=np.zeros(1)), "state in n, .*NumPy"),
        (Keeps(evicting, h=torch.zeros(0, 4)), "state in h, .*acts on its length"),
    ],
)
def test_state_that_no_graph_can_hold_is_refused(model, message):
    with pytest.raises(irtest.Error, match=message):
        irtest.load(model, (X,))


@slow
@pytest.mark.parametrize("runtime", ["numpy", "torch", "onnxruntime"])
def test_a_compiled_model_starts_from_its_state_each_time(runtime):
    model = Keeps(growing, h=floats(1, 4))
    expected = arrays(copy.deepcopy(model)(X))
    for source in (model, lambda x: model(x)):
        run = irtest.compile(source, runtime, example_inputs=(X,))
        for _ in range(2):
            assert_same(run(X.numpy()), expected)


@slow
def test_state_beside_dynamic_sizes():
    from irtest.frontends.torch.program import lower_program
    from irtest.frontends.torch.tracing import capture

    model = Keeps(growing, h=None)
    module = lower_program(*capture(model, (X,), ({0: Dim.AUTO},)), opaque=False)
    assert_follows(module, model, ["h"], shape=(3, 4))


@slow
def test_a_large_weight_that_is_written_is_put_back():
    table = nn.Embedding(300, 100, max_norm=1.0)
    before = table.weight.detach().clone()
    module = irtest.load(table, (torch.tensor([4, 7]),))
    assert list(state.writes(module.main)) == ["weight"]
    assert torch.equal(table.weight, before)


@slow
@pytest.mark.parametrize("step", [in_place, reassigned, growing])
def test_state_survives_a_round_trip(step):
    irtest.assert_roundtrip(Keeps(step, h=zeros()), via="torch", example_inputs=(X,))


def test_a_wrong_momentum_is_found_and_its_write_is_named():
    a, b = nn.BatchNorm1d(4), nn.BatchNorm1d(4, momentum=0.2)
    report = irtest.diff(a, b, example_inputs=(X,))
    assert report.verdict == "different"
    assert "running_" in str(report)


@slow
def test_state_is_found_behind_the_wrapper_of_a_transformers_model():
    from irtest.frontends.torch.huggingface.flat import Flat, Plan

    model = Keeps(swapped, "h", h=zeros(), g=X.clone())
    assert_follows(irtest.load(Flat(model, {"x": X}, Plan()), (X,)), model, ["h", "g"])


@slow
def test_a_counter_on_the_class_is_state():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            Counting.calls += 1
            return x * Counting.calls

    assert list(state.writes(irtest.load(Counting(), (X,)).main)) == ["Counting.calls"]
    assert Counting.calls == 0


def test_a_lazy_package_is_not_searched_for_state():
    class Lazy(types.ModuleType):
        pass

    package = Lazy("package")
    package.table = X
    assert not any(value is X for value in Snapshot(lambda: package).values().values())
