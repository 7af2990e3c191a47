import io
import os
import subprocess
import sys
import unittest

import numpy as np
import pytest
import torch

import irtest
from irtest.testing.op_test import take_skipped

X = np.linspace(-2, 2, 12, dtype="float32")

TESTS = """
import numpy as np
import irtest

class Tanh:
    op = "tanh"
    inputs = (np.linspace(-2, 2, 12, dtype="float32"),)

    def test_output(self):
        self.check_output(np.tanh)

class TestComplete(Tanh, irtest.OpTest):
    def test_grad(self):
        self.check_grad()

    def test_shape(self):
        pass

class TestForgetful(Tanh, irtest.OpTest):
    def test_again(self):
        self.check_output(np.tanh)

    @classmethod
    def tearDownClass(cls):
        pass

@irtest.skip_check_grad(reason="inference only")
class TestExcused(Tanh, irtest.OpTest):
    pass
"""


def run_tests(tmp_path, *command):
    (tmp_path / "test_ops.py").write_text(TESTS)
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, env=environment, capture_output=True
    )
    return done.returncode, (done.stdout + done.stderr).decode()


PLUGIN = ("-p", "irtest.testing.plugin")


@pytest.mark.parametrize("command", [("unittest",), ("pytest",), ("pytest", *PLUGIN)])
def test_a_class_that_forgets_fails_and_an_excused_one_is_listed(command, tmp_path):
    code, output = run_tests(tmp_path, *command)
    assert code == 1
    assert "no test of TestForgetful called check_grad" in output
    assert "no test of TestComplete" not in output
    assert "no test of TestExcused" not in output
    assert output.count("test_ops.TestExcused: inference only") == 1


@pytest.mark.parametrize(
    "command",
    [
        ("unittest", "test_ops.TestComplete.test_output"),
        ("pytest", "-k", "test_output"),
        ("pytest", *PLUGIN, "test_ops.py::TestComplete::test_output"),
    ],
)
def test_a_part_of_a_class_does_not_trip_the_rule(command, tmp_path):
    code, output = run_tests(tmp_path, *command)
    assert code == 0, output


# xdist's own way to hand out tests depends on timing.
ALTERNATING = """
import pytest

@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for at, item in enumerate(items):
        item.add_marker(pytest.mark.xdist_group(str(at % 2)))
"""


@pytest.mark.parametrize("dist", ["loadgroup", pytest.param("loadscope", marks=pytest.mark.slow)])
def test_the_rule_holds_whether_or_not_workers_share_a_class(dist, tmp_path):
    (tmp_path / "conftest.py").write_text(ALTERNATING)
    code, output = run_tests(tmp_path, "pytest", *PLUGIN, "-p", "xdist", "-n2", "--dist", dist)
    assert code == 1 and "6 passed, 1 error" in output, output
    assert "no test of TestForgetful called check_grad" in output
    assert output.count("test_ops.TestExcused: inference only") == 1


@pytest.mark.slow
@pytest.mark.parametrize("group", "123456")
def test_shards_do_not_trip_the_rule(group, tmp_path):
    shard = "-p", "pytest_split.plugin", "--splits", "6", "--group", group
    code, output = run_tests(tmp_path, "pytest", *PLUGIN, *shard)
    assert code == 0, output


def problems(decorate=lambda cls: cls, **members):
    """What went wrong when a class with these members was run."""
    cls = decorate(type("TestOp", (irtest.OpTest,), members))
    suite = unittest.defaultTestLoader.loadTestsFromTestCase(cls)
    result = unittest.TextTestRunner(io.StringIO()).run(suite)
    assert result.testsRun
    return "".join(text for _, text in (*result.failures, *result.errors))


def both(expected):
    def test_grad(self):
        self.check_grad()

    return {"test_output": lambda self: self.check_output(expected), "test_grad": test_grad}


def square(x):
    return x * x


def with_grad(x):
    return x * x


with_grad.grad = lambda g, x: 2 * g * x


@pytest.mark.parametrize(
    "members",
    [
        {"op": square, "grad": lambda g, x: 2 * g * x},
        {"op": staticmethod(square), "grad": lambda self, g, x: 2 * g * x},
        {"op": with_grad},
        {"op": torch.square},
        {"op": irtest.parse("def main(x: f32[n]):\n    return multiply(x, x)")},
        {"op": "multiply", "inputs": (X, X)},
    ],
)
def test_every_kind_of_op_is_checked_and_held_to_the_rule(members):
    members = {"inputs": (X,), **members}
    assert not problems(**members, **both(X * X))
    assert "1 of 12 elements differ" in problems(**members, **both(X * X + (X == 2) * 1e-3))
    assert "called check_grad" in problems(**members, test_output=both(X * X)["test_output"])


def test_attributes_axes_and_several_outputs():
    assert not problems(op="leaky_relu", inputs=X, attrs={"alpha": 0.5}, **both(np.fmax(X, X / 2)))
    rows = X.reshape(3, 4)
    assert not problems(op="reduce_sum", inputs=(rows, [1]), **both(lambda x, axes: x.sum(1)))
    assert not problems(op="split", inputs=(X, [4, 8]), **both((X[:4], X[4:])))
    assert not problems(op="tanh", **both(np.tanh))
    assert not problems(
        op=np.dot, inputs=(X, X), grad=lambda g, a, b: (g * b, g * a), **both(X @ X)
    )


def test_a_wrong_output_or_gradient_fails():
    assert "the shape [12], and the reference []" in problems(op="tanh", inputs=X, **both(0.5))
    assert "2 outputs" in problems(op="split", inputs=(X, [4, 8]), **both((X,)))
    assert "is nan" in problems(op="log", inputs=X, **both(lambda x: np.log(abs(x))))
    assert "is wrong" in problems(op="tanh", inputs=X, grad=lambda g, x: g, **both(np.tanh))
    assert "needs `op`" in problems(**both(np.tanh))


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("isnan", (X,)),
        ("negative", (np.arange(3),)),
        ("logical_not", (X > 0,)),
        (square, (np.arange(3),)),
        (np.argmax, (X,)),
    ],
)
def test_what_has_no_gradient_is_exempt(op, inputs):
    assert not problems(op=op, inputs=inputs, test_nothing=lambda self: None)


def test_inputs_may_be_set_up_for_each_test():
    def set_up(self):
        self.op, self.inputs = "tanh", (X,)

    assert not problems(setUp=set_up, **both(np.tanh))
    assert "called check_grad" in problems(setUp=set_up, test_nothing=lambda self: None)


def test_a_test_that_is_skipped_has_not_run():
    skipped = unittest.skip("no device")(lambda self: self.check_grad())
    assert not problems(op="tanh", inputs=X, test_nothing=lambda self: None, test_grad=skipped)


def test_an_excuse_needs_a_reason():
    excuse = irtest.skip_check_grad(reason="inference only")
    assert not problems(excuse, op="tanh", inputs=X, test_nothing=lambda self: None)
    assert [line.partition(".TestOp")[2] for line in take_skipped()] == [": inference only"]
    for arguments in ((), ("",), (" ",), (irtest.OpTest,)):
        with pytest.raises(irtest.Error, match="needs a reason"):
            irtest.skip_check_grad(*arguments)


def test_a_loop_over_dtypes_that_ends_on_integers_still_owes_a_check():
    def test_output(self):
        for dtype in ("float32", "int32"):
            self.inputs = (X.astype(dtype),)
            self.check_output(np.negative)

    assert "called check_grad" in problems(op="negative", test_output=test_output)


def test_the_plain_check_grad_counts_too():
    def test_grad(self):
        irtest.check_grad(with_grad, (X,))

    assert problems(op=with_grad, inputs=(X,), test_grad=test_grad) == ""
