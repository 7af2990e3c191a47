"""Failures, the summary and snapshots, as a user's pytest shows them."""

import json
from pathlib import Path

import pytest

import irtest
from tests.testing.suite.support import ABS, ALIASED, cases, write

VERDICTS = """\
import irtest

def test_structural():
    irtest.assert_equivalent("relu.irt", "relu.irt")

def test_proved():
    assert irtest.diff("relu.irt", "alias.irt").evidence == "proved"
    irtest.assert_roundtrip("alias.irt", passes="canonicalize")

def test_differs():
    irtest.assert_equivalent("relu.irt", "abs.irt")

@irtest.skip_check_grad(reason="it has a kink")
class TestRelu(irtest.OpTest):
    op = "relu"
    inputs = {"x": [1.0, -1.0]}
    outputs = {"y": [1.0, 0.0]}

    def test_one(self): pass
    def test_two(self): pass
"""

FAILURES = """\
import unittest
import irtest

def careless(module):
    return {}["missing"]

def test_raises():
    irtest.check_pass(careless, "relu.irt")

def test_plain_assert():
    assert irtest.diff("relu.irt", "abs.irt").verdict == "equivalent"

class Case(unittest.TestCase):
    def test_bad_input(self):
        irtest.assert_equivalent("relu.irt", "nothing.irt")
"""


def test_the_plugin_loads_by_itself_and_costs_other_projects_nothing(project, tmp_path):
    test = """\
import sys
def test_light(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("irtest")
    assert not {"numpy", "onnx", "click", "jinja2", "networkx", "irtest.ir"} & sys.modules.keys()
"""
    others = {
        "test_data.json": '{"version": 1, "stages": [], "models": []}',
        "suite.toml": "stage = 1",
    }
    write(tmp_path, {"test_light.py": test, **others})
    done = project("-p", "no:hypothesispytest", plugins=None)
    assert done.returncode == 0, done.stdout
    assert " irtest =" not in done.stdout
    assert not Path("irtest-artifacts").exists()


@pytest.mark.slow
def test_the_summary_counts_by_evidence_under_xdist(project, tmp_path):
    write(tmp_path, {"test_it.py": VERDICTS})
    done = project("-n2", "--irtest-artifacts=out", plugins=["xdist"])
    assert "verdicts: 3 equivalent (1 structural, 2 proved), 1 different (1 witness)" in done.stdout
    assert "gradient checks skipped:\n  test_it.TestRelu: it has a kink\n=" in done.stdout
    assert done.stdout.count("it has a kink") == 1
    (witness,) = Path("out").glob("failures/*test_differs*/witness.npz")
    assert f"irtest diff relu.irt abs.irt --inputs {witness.resolve()}" in done.stdout
    assert irtest.diff("relu.irt", "abs.irt", inputs=witness).verdict == "different"
    assert "<svg" in witness.with_name("report.html").read_text()


def test_a_failure_shows_the_users_frames_and_none_of_ours(project, tmp_path):
    write(tmp_path, {"test_it.py": FAILURES})
    done = project()
    assert "3 failed" in done.stdout
    assert 'return {}["missing"]' in done.stdout
    assert "cannot read nothing.irt" in done.stdout
    ours = str(Path(irtest.__file__).parent)
    assert ours not in done.stdout
    assert "contextlib" not in done.stdout
    assert len(list(Path("irtest-artifacts").glob("failures/*plain_assert*/*"))) == 2
    assert ours in project("--full-trace", "-k", "bad_input").stdout


RERUN = """\
import irtest, pytest

tried = set()

@pytest.fixture
def first(request):
    is_first = request.node.name not in tried
    tried.add(request.node.name)
    return is_first

def test_check(first):
    irtest.assert_equivalent("relu.irt", "abs.irt" if first else "relu.irt")

def test_plain_assert(first):
    assert irtest.diff("relu.irt", "abs.irt" if first else "relu.irt").verdict == "equivalent"

@pytest.mark.parametrize("leave", [pytest.skip, pytest.xfail], ids=["skip", "xfail"])
def test_leaves(first, leave):
    irtest.assert_equivalent("relu.irt", "abs.irt") if first else leave("no device")

def test_gradient(first):
    irtest.check_grad(lambda x: x * x, [[1.0, 2.0]], lambda g, x: g * x * (3 if first else 2))

def test_unreadable_once(first):
    irtest.assert_equivalent("relu.irt", "nothing.irt" if first else "relu.irt")

def test_expects_a_difference(first):
    assert irtest.diff("relu.irt", "abs.irt").verdict == "different"
    assert not first
"""


def test_another_plugins_rerun_does_not_excuse_a_difference(project, tmp_path):
    write(tmp_path, {"test_it.py": RERUN})
    done = project("--reruns=1", "-rp", plugins=["rerunfailures"])
    assert "5 failed, 2 passed, 7 rerun" in done.stdout
    assert "PASSED test_it.py::test_unreadable_once" in done.stdout
    assert "PASSED test_it.py::test_expects_a_difference" in done.stdout
    assert "verdicts: 1 equivalent (1 structural), 5 different (5 witness)" in done.stdout


@pytest.mark.slow
def test_a_snapshot_is_compared_by_meaning_and_rewritten_on_request(project, tmp_path):
    test = """\
import pytest
@pytest.mark.parametrize("case", ["a/b", "a:b"])
def test_graph(graph_snapshot, case):
    graph_snapshot("relu.irt")
    graph_snapshot("abs.irt")
    graph_snapshot("abs.irt", name="named")
"""
    write(tmp_path, {"test_it.py": test})
    done = project()
    assert (done.returncode, Path("snapshots").exists()) == (1, False)
    assert "write it with pytest --irtest-update" in done.stdout
    assert project("--irtest-update").returncode == 0
    stored = {path: path.read_text() for path in Path("snapshots/test_it").glob("*.irt")}
    assert len(stored) == 6
    write(tmp_path, {"relu.irt": ALIASED})
    assert "6 equivalent (4 structural, 2 proved)" in project().stdout
    write(tmp_path, {"relu.irt": ABS})
    assert "the graph differs from its snapshot" in project().stdout
    assert {path: path.read_text() for path in stored} == stored
    assert "snapshots written:" in project("--irtest-update").stdout
    assert all("absolute" in path.read_text() for path in stored)


@pytest.mark.slow
def test_disabled_tests(project, tmp_path):
    test = """\
import pytest
@pytest.mark.parametrize("size", [1, 2])
def test_all(size): assert size == 1
@pytest.mark.parametrize("size", [1, 2])
def test_some(size): pass
def test_all_the_same(): pass
def test_elsewhere(): pass
class TestGroup:
    def test_inside(self): pass
"""
    entries = [
        {"name": "test_all", "reason": "wrong at 2", "issue": "#12"},
        {"name": "test_it.py::test_some[2]", "reason": "slow", "platforms": ["NPU"], "issue": 1},
        {"name": "test_elsewhere", "reason": "paths", "platforms": ["Plan9"]},
        {"name": "TestGroup", "reason": "old"},
    ]
    files = {"test_it.py": test, "off": json.dumps({"version": 1, "disabled": entries})}
    write(tmp_path, files | {"pytest.ini": "[pytest]\nirtest_disabled = off"})

    def skipped(*arguments):
        project("--junitxml=junit.xml", "--irtest-platform=npu", *arguments)
        return [name for name, mark in cases(Path("junit.xml")).items() if mark == "skipped"]

    assert skipped() == ["test_all[1]", "test_all[2]", "test_some[2]", "test_inside"]
    assert skipped("--irtest-enable", "Tidy up.\nFixes #12") == ["test_some[2]", "test_inside"]
    done = project("--irtest-only-disabled")
    assert "1 failed, 2 passed, 4 deselected" in done.stdout
    assert done.stdout.partition("disabled tests that now pass:\n")[2].splitlines()[:2] == [
        "  test_it.py::TestGroup::test_inside: old",
        "  test_it.py::test_all[1]: wrong at 2 (#12)",
    ]


def test_a_snapshot_keeps_large_weights_beside_it_while_it_has_them(project, tmp_path):
    test = """\
import numpy as np
from irtest.ir import Builder, tensor
def test_graph(graph_snapshot):
    b = Builder()
    weights = np.arange(int(open("size").read()), dtype=np.float32)
    b.function(b.op.add(b.param("x", tensor("float32", [1])), weights))
    assert graph_snapshot(b.module()).evidence == "structural"
"""
    for size, count in ((5000, 2), (2, 1)):
        write(tmp_path, {"test_it.py": test, "size": str(size)})
        assert project("--irtest-update").returncode == 0
        assert len(list(Path("snapshots/test_it").glob("test_graph.irt*"))) == count
