"""Pipelines, instruments, errors, and finding passes by name."""

import io
import sys

import pytest
from attrs import evolve

from irtest.ir import Error, Module, parse
from irtest.passes import (
    Instrument,
    NotConverging,
    PassError,
    Pipeline,
    PrintChanges,
    Timer,
    Verify,
    available,
    canonicalize,
    canonicalize_bindings,
    eliminate_dead_code,
    from_dataflow,
    module_pass,
    resolve,
    run_passes,
    to_dataflow,
)
from tests.passes.support import graph, ops_of

MODULE = parse("def main(x: f32[n]):\n    dead = exp(x)\n    y = relu(x)\n    z = y\n    return z")


class Recorder(Instrument):
    def __init__(self):
        self.steps = []

    def after(self, step):
        self.steps.append(step)


@module_pass
def drop_all_bindings(module):
    """Leaves the result undefined."""
    return Module((evolve(module.main, blocks=()),))


def test_the_decorator_keeps_name_and_doc():
    assert drop_all_bindings.__name__ == "drop_all_bindings"
    assert drop_all_bindings.__doc__ == "Leaves the result undefined."
    assert module_pass(name="other")(lambda module: module).__name__ == "other"


def test_nested_pipelines_are_opened_and_change_is_computed():
    inner = Pipeline([canonicalize_bindings, canonicalize_bindings], "inner")
    recorder = Recorder()
    result = run_passes(MODULE, Pipeline([inner, eliminate_dead_code], "outer"), [recorder])
    assert ops_of(result) == ["relu"]
    assert [(step.pipelines, step.name, step.changed) for step in recorder.steps] == [
        (("outer", "inner"), "canonicalize_bindings", True),
        (("outer", "inner"), "canonicalize_bindings", False),
        (("outer",), "eliminate_dead_code", True),
    ]


def test_a_pass_that_raises_is_named_with_those_before_it():
    def broken(module):
        raise KeyError("oops")

    with pytest.raises(PassError) as caught:
        run_passes(MODULE, [eliminate_dead_code, Pipeline([to_dataflow, broken], "mine")])
    assert str(caught.value) == (
        "pass broken in mine (after eliminate_dead_code, to_dataflow) failed: KeyError: 'oops'"
    )
    assert caught.value.module.main.blocks[0].dataflow
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_pass_must_return_a_module():
    with pytest.raises(PassError, match="returned NoneType"):
        run_passes(MODULE, [lambda module: None])


def test_a_pass_takes_only_a_module():
    with pytest.raises(Error, match="takes a Module, not a str"):
        canonicalize("model.onnx")


def test_verify_blames_the_pass_that_broke_the_module():
    with pytest.raises(PassError, match=r"pass drop_all_bindings \(after to_dataflow\) gave a bad"):
        run_passes(MODULE, [to_dataflow, drop_all_bindings, from_dataflow], [Verify()])


def test_verify_blames_no_pass_for_a_bad_input():
    with pytest.raises(Error, match="before it is defined") as caught:
        run_passes(drop_all_bindings(MODULE), [to_dataflow], [Verify()])
    assert not isinstance(caught.value, PassError)


def test_changes_are_printed_as_a_diff():
    out = io.StringIO()
    run_passes(MODULE, "eliminate_dead_code,from_dataflow", [PrintChanges(out, context=0)])
    lines = [line for line in out.getvalue().splitlines() if not line.startswith("@@")]
    assert lines == [
        "eliminate_dead_code: changed",
        "-    dead: f32[n] = exp(x)",
        "from_dataflow: no change",
    ]


def test_the_timer_adds_up_each_pass():
    timer, recorder = Timer(), Recorder()
    run_passes(MODULE, [to_dataflow, from_dataflow, to_dataflow], [timer, recorder])
    first, second, third = (step.seconds for step in recorder.steps)
    assert timer.seconds == {"to_dataflow": first + third, "from_dataflow": second}
    assert [line.split()[0] for line in str(timer).splitlines()] == [*timer.seconds, "total"]


def test_a_pipeline_runs_to_a_fixed_point_or_names_what_keeps_changing():
    def shorten(module):
        return graph("x: f32", "exp(" * (n := max(len(ops_of(module)) - 1, 1)) + "x" + ")" * n)

    def grow(module):
        return graph("x: f32", "exp(" * (n := len(ops_of(module)) + 1) + "x" + ")" * n)

    start = graph("x: f32", "exp(exp(exp(exp(x))))")
    assert ops_of(Pipeline([shorten], fixed_point=True)(start)) == ["exp"]
    with pytest.raises(NotConverging, match=r"still changing: grow$"):
        Pipeline([from_dataflow, grow], fixed_point=True)(start)


def test_names_resolve_alone_and_in_lists():
    assert resolve("canonicalize") is canonicalize
    assert (
        resolve(["to_dataflow, fuse", from_dataflow]).__name__ == "to_dataflow,fuse,from_dataflow"
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("canonicalise", "did you mean 'canonicalize'"),
        ("zzz", "the known ones are canonicalize, fuse"),
        ("no_such_module_here:f", "cannot import 'no_such_module_here'"),
        ("math:nothing", "has no 'nothing'"),
        ("math:pi", "is a float, not a function"),
        ("fuse_ops_by_pattern", "needs patterns"),
        (3, "expected a pass"),
    ],
)
def test_a_bad_name_says_what_is_wrong(spec, message):
    with pytest.raises(Error, match=message):
        resolve(spec)


def test_a_function_in_the_current_folder_is_found(tmp_path, monkeypatch):
    (tmp_path / "local_passes.py").write_text("def keep(module):\n    return module\n")
    monkeypatch.chdir(tmp_path)
    path = list(sys.path)
    found = resolve("local_passes:keep")
    assert (found.__name__, found(MODULE), sys.path) == ("keep", MODULE, path)


def test_another_package_adds_a_pass_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "acme_passes.py").write_text("def keep(module):\n    return module\n")
    info = tmp_path / "acme-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[irtest.passes]\nacme_keep = acme_passes:keep\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "acme_keep" in available()
    assert resolve("acme_keep").__name__ == "acme_keep"
    assert run_passes(MODULE, "acme_keep") is MODULE
