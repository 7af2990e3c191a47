"""Stored values and writes outlive every pass and every round trip."""

from random import Random

import numpy as np
import pytest
from attrs import evolve

import irtest
from irtest.base.errors import InvalidModel
from irtest.codegen import emit, save_onnx
from irtest.ir import Constant, Module, parse, verify
from irtest.passes import BUILT_IN, differentiate, fuse_ops_by_pattern, op, state, wildcard
from irtest.passes.rebuild import map_bindings
from irtest.testing import roundtrip_routes
from irtest.testing.respelling import RESPELLINGS

STEP = parse("""
def main(x: f32[2], scratch: f32[2]):
    cache = stored(f32([1, 2]), label="layer.cache", grows=[0])
    start = f32([0, 0])
    total = stored(start, label="total")
    unread = stored(i64(3), label="unread")
    alias = total
    more = add(alias, multiply(x, 1.0))
    longer = concat(cache, x)
    write(alias, more)
    write(cache, longer)
    write(scratch, f32([5, 5]))
    return relu(add(more, reduce_sum(cache, [0])))
""")
X = np.float32([-1, 3])
FED = {"layer.cache": np.float32([1, 2, 4]), "total": X * 2, "unread": np.array(7)}


def everything(module):
    """What a call gives and leaves behind, by name."""
    verify(module)
    opened = state.all_explicit(module)
    found = irtest.compile(opened)(X, X, **FED)
    return dict(zip(["result", *opened.main.outputs[1:]], map(list, found), strict=True))


def test_what_a_call_leaves_behind():
    assert everything(STEP) == {
        "result": [4, 16],
        "total.written": [-3, 9],
        "layer.cache.written": [1, 2, 4, -1, 3],
        "scratch.written": [5, 5],
    }


def test_passes_and_respellings_keep_state():
    grouping = fuse_ops_by_pattern({"read": op("add", op("stored", wildcard()), wildcard())})
    for name, transform in {**BUILT_IN, "grouping": grouping}.items():
        assert everything(transform(STEP)) == everything(STEP), name
    for name, respell in RESPELLINGS.items():
        respelled = respell(STEP, Random(0), 1.0)
        assert everything(respelled) == everything(BUILT_IN["canonicalize"](respelled)), name
        assert everything(respelled) == everything(STEP), name


def test_a_large_default_of_zeros_stays_a_constant():
    b = irtest.ir.Builder()
    b.function(b.op.stored(b.bind(np.zeros((300, 300), np.float32)), label="cache"))
    assert list(state.defaults(BUILT_IN["canonicalize"](b.module()).main)) == ["cache"]


def test_a_gradient_reads_state_and_writes_none():
    gradient = differentiate(STEP, ["x"])
    assert not state.writes(gradient.main)
    assert irtest.compile(gradient)(X, X, X, total=-9 * X)[0].tolist() == [-1, 0]


@pytest.mark.parametrize(
    "via", ["builder", "text", "onnx", pytest.param("torch", marks=pytest.mark.slow)]
)
def test_round_trips_keep_state(via, tmp_path):
    assert everything(roundtrip_routes.ROUTES[via](STEP, tmp_path)) == everything(STEP)
    irtest.assert_roundtrip(STEP, via, "canonicalize")


def test_a_round_trip_that_loses_a_stored_value_fails(monkeypatch):
    monkeypatch.setitem(roundtrip_routes.ROUTES, "text", lambda module, _: state.first_call(module))
    with pytest.raises(AssertionError, match=r"lost the stored values layer\.cache, total"):
        irtest.assert_roundtrip(STEP, "text")


def test_what_runs_gives_the_results_of_a_first_call(tmp_path):
    save_onnx(STEP, tmp_path / "step.onnx")
    defined = {}
    exec(emit(STEP), defined)
    assert defined["main"](X, X).tolist() == [2, 6]
    for model in (STEP, tmp_path / "step.onnx"):
        for runtime in ("numpy", "onnxruntime"):
            run = irtest.compile(model, runtime)
            assert [x.tolist() for x in run(X, X)] == [[2, 6]]
            assert [x.tolist() for x in run(X, X, **FED)] == [[4, 16]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['y = stored(x, label="s")'], "must be a constant"),
        (['y = stored(f32(1), label="x")'], "a label that nothing else has"),
        (["y = write(relu(x), x)"], "must write to an input or a stored value"),
        (["y = write(x, x) if c else x"], "at the top level of a public function"),
    ],
)
def test_a_misplaced_mark_is_invalid(lines, message):
    with pytest.raises(InvalidModel, match=message):
        parse("\n    ".join(["def main(x: f32[2], c: bool[()]):", *lines, "return y"]))


def test_a_malformed_module_is_the_fault_of_its_side():
    def retargeted(binding):
        call = binding.value
        if binding.var not in state.writes(STEP.main).values():
            return binding
        return evolve(binding, value=evolve(call, operands=(Constant(X), call.operands[1])))

    broken = Module((map_bindings(STEP.main, retargeted),))
    assert irtest.diff(STEP, broken).verdict == "different"
    with pytest.raises(InvalidModel, match="a is invalid"):
        irtest.diff(broken, STEP)


def test_an_output_of_unknown_rank_goes_through_onnx():
    text = "def main(x: f32[1, 2], c: bool[()]):\n    return x if c else reduce_sum(x, [0])"
    irtest.assert_roundtrip(parse(text), "onnx")


def test_a_pass_that_drops_a_write_is_blamed():
    irtest.check_pass("canonicalize", STEP)
    with pytest.raises(AssertionError, match="without_writes"):
        irtest.check_pass(state.without_writes, STEP)
