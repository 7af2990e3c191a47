import subprocess
import sys

import numpy as np
import pytest

import irtest
from irtest.testing.witness_files import save_witness
from tests.compare.support import TESTED, WITNESS, answer, graph

torch = pytest.importorskip("torch")


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(16, 16) for _ in range(3))

    def forward(self, x):
        for layer in self.layers:
            y = layer(x)
            y = y.relu_()
            x = x + y.view(x.size(0), -1)
        return x


def examples():
    torch.manual_seed(0)
    return (torch.randn(4, 16),)


def faulty(model, **options):
    from benchmarks.runtime_faults.mock_backend import backend

    options = {"weight": model.layers[1].weight, "length": 2, "damage": "scaled", **options}
    return torch.compile(model, backend=backend, options=options)


@pytest.mark.slow
def test_a_backends_fault_is_named_by_its_source_lines(tmp_path):
    inputs, model = examples(), Net()
    report = irtest.diff(model, faulty(model), example_inputs=inputs)
    assert (answer(report), report.at_fault) == (WITNESS, "runtime")
    line = Net.forward.__code__.co_firstlineno + 2
    lines = [name.rpartition(" ")[2] for name in report.culprit.b]
    assert lines == [f"(test_compiled.py:{line})", f"(test_compiled.py:{line + 1})"]
    assert report.culprit.b[0].startswith("layers.1/")

    script, _ = save_witness(report, tmp_path / "w.npz")
    done = subprocess.run(
        [sys.executable, "-m", "irtest", "show", f"{script}:part"], capture_output=True
    )
    assert b"matmul" in done.stdout


@pytest.mark.slow
def test_only_a_child_is_compiled():
    inputs, inner = examples(), Net()
    a, b = (torch.nn.Sequential(torch.nn.Tanh(), x) for x in (inner, faulty(inner, length=1)))
    assert irtest.diff(a, b, example_inputs=inputs).runtime_fault.ops == ["linear"]


@pytest.mark.slow
def test_inductor_runs_a_module_and_any_other_model():
    inputs, model = examples(), Net()
    assert answer(irtest.diff(model, model, example_inputs=inputs, runtime="inductor")) == TESTED
    other = graph("x: f32[4, 8]", "tanh(add(x, x))")
    assert answer(irtest.diff(other, other, runtime="inductor")) == TESTED


@pytest.mark.slow
def test_a_fault_of_inductor_is_located_with_the_settings_of_this_process():
    def function(x):
        return torch.relu(x.sin()).exp()

    with torch._inductor.config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}):
        report = irtest.diff(function, function, example_inputs=examples(), runtime="inductor")
    assert (report.runtime_fault.ops, report.runtime_fault.avoided_by) == (["relu"], "torch")


@pytest.mark.parametrize(("scale", "expected"), [(1, TESTED), (1.001, WITNESS)])
def test_a_function_on_arrays_beside_a_module(scale, expected):
    def b(x):
        return np.tanh(x) * np.float32(scale)

    assert answer(irtest.diff(torch.nn.Tanh(), b, example_inputs=examples())) == expected


@pytest.mark.slow
def test_what_eager_pytorch_does_too_is_no_fault_of_the_compiler():
    def function(x):
        return x.relu().topk(12).indices

    compiled = torch.compile(function, backend="eager")
    assert answer(irtest.diff(function, compiled, example_inputs=examples())) == TESTED
