"""What `torch.compile` made of `b` is run, and never taken for its source."""

import copy

import pytest
import torch
from torch import nn

import irtest
from tests.frontends.torch.support import floats

slow = pytest.mark.slow
X = floats(2, 4)


@pytest.fixture
def model():
    yield nn.Sequential(nn.Linear(4, 8), Gate(), nn.Linear(8, 3)).eval()
    torch.compiler.reset()


class Gate(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(x)


def miscompile(graph_module, example_inputs):
    for node in graph_module.graph.find_nodes(op="call_function", target=torch.sigmoid):
        node.target = torch.tanh
    graph_module.recompile()
    return graph_module.forward


def diff(a, b, **options):
    return irtest.diff(a, b, example_inputs=(X,), **options)


def whole(model, backend):
    return torch.compile(model, backend=backend)


def in_place(model, backend):
    model.compile(backend=backend)
    return model


def child(model, backend):
    model[1] = torch.compile(model[1], backend=backend)
    return model


def function(model, backend):
    return torch.compile(lambda input: model(input), backend=backend)


def called_by_a_function(model, backend):
    inner = torch.compile(model, backend=backend)
    return lambda input: inner(input)


@pytest.mark.parametrize(
    "compiled",
    [
        whole,
        *(pytest.param(x, marks=slow) for x in (in_place, child, function, called_by_a_function)),
    ],
)
def test_a_backend_that_miscompiles_is_different(model, compiled):
    report = diff(model, compiled(copy.deepcopy(model), miscompile))
    assert (report.verdict, report.evidence) == ("different", "witness")


@slow
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_a_sound_backend_is_tested(model, backend):
    report = diff(model, torch.compile(model, backend=backend))
    assert (report.verdict, report.evidence) == ("equivalent", "tested")


@slow
def test_the_source_of_a_is_the_reference(model):
    assert diff(torch.compile(model, backend=miscompile), model).evidence == "structural"


@slow
def test_code_for_dynamic_shapes_is_run_too(model):
    def wrong_if_dynamic(graph_module, inputs):
        is_dynamic = any(isinstance(x, torch.SymInt) for x in inputs)
        return miscompile(graph_module, inputs) if is_dynamic else graph_module.forward

    assert diff(model, torch.compile(model, backend=wrong_if_dynamic)).verdict == "different"


@slow
def test_a_function_past_its_recompile_limit_is_compiled_again(model):
    compiled = torch.compile(model, backend=miscompile, dynamic=False)
    with torch._dynamo.config.patch(recompile_limit=1):
        for rows in (5, 6):
            compiled(floats(rows, 4))
        assert torch.equal(compiled(X), model(X))
        assert diff(model, compiled).verdict == "different"


@slow
def test_many_sizes_do_not_reach_the_recompile_limit(model):
    def wrong_at_nine(graph_module, inputs):
        is_nine = any(x.shape == (9, 4) for x in inputs)
        return miscompile(graph_module, inputs) if is_nine else graph_module.forward

    compiled = torch.compile(model, backend=wrong_at_nine, dynamic=False)
    inputs = [(floats(rows, 4).numpy(),) for rows in (2, 3, 9)]
    with torch._dynamo.config.patch(recompile_limit=1):
        assert diff(model, compiled, inputs=inputs).verdict == "different"


class Summing(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total.add_(torch.sigmoid(x).sum(0))
        return x + 1


@slow
@pytest.mark.parametrize(
    ("backend", "verdict"), [("eager", "equivalent"), (miscompile, "different")]
)
def test_what_compiled_code_writes_is_compared(backend, verdict):
    model = Summing().eval()
    assert diff(model, torch.compile(model, backend=backend)).verdict == verdict
    assert not model.total.any()


@slow
def test_compiled_code_may_not_write_to_its_input():
    def reuse_input(graph_module, inputs):
        return lambda *args: (args[-1].relu_(),)

    report = diff(torch.relu, torch.compile(lambda x: x.relu(), backend=reuse_input, dynamic=False))
    assert report.verdict == "different"
    assert "writes to the input" in str(report)


class Remembering(Summing):
    def forward(self, x):
        y = x + self.total
        self.total.add_(x.sum(0))
        return y


@slow
def test_compiled_code_that_has_folded_its_state_is_different():
    def fold(graph_module, inputs):
        def run(*args):
            start = [torch.zeros(4) if getattr(x, "ndim", 0) == 1 else x for x in args]
            graph_module(*args)
            return graph_module(*start)

        return run

    model = Remembering().eval()
    compiled = torch.compile(model, backend=fold)
    report = diff(model, compiled)
    assert report.verdict == diff(model, compiled, inputs=report.witness).verdict == "different"
    assert not model.total.any()
