import hashlib
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from attrs import evolve

import irtest
from irtest import ops
from irtest.fuzz.generator import features, generate
from irtest.fuzz.generator.recipe import build
from irtest.ir import Call, Constant, TupleExpr, verify, walk
from irtest.ir.op import REGISTERED, registry
from irtest.ops.evaluator import Evaluator
from tests.fuzz.generator.support import ordinary_inputs


@pytest.fixture(scope="module")
def modules():
    return [generate(seed).module for seed in range(600)]


def calls(module):
    bindings = walk.all_bindings(module.main.bindings)
    return [binding.value for binding in bindings if isinstance(binding.value, Call)]


def only(*names, format="ir"):
    return {name: float(name in names) for name in features(format)}


def test_graphs_are_well_formed_and_small(modules):
    for module in modules:
        verify(module)
    sizes = [len(calls(module)) for module in modules]
    assert np.median(sizes) <= 10
    assert max(sizes) <= 50


@pytest.mark.parametrize(("n", "m"), [(1, 1), (5, 4)])
def test_graphs_run_at_any_size_and_are_mostly_finite(modules, n, m):
    finite = 0
    for module in modules:
        result = Evaluator(module).run(module.main, [*ordinary_inputs(module, 0, n, m).values()])
        outputs = result if isinstance(result, tuple) else [result]
        finite += all(np.isfinite(output).all() for output in outputs)
    assert finite >= 0.97 * len(modules)


def test_graphs_are_varied(modules):
    params = [param.type for module in modules for param in module.main.params]
    assert {type_.dtype for type_ in params} >= {"float16", "float64", "int32", "uint8", "bool"}
    assert 0.1 < np.mean([not type_.is_static for type_ in params]) < 0.5
    assert 0.3 < np.mean([isinstance(m.main.result, TupleExpr) for m in modules]) < 0.9
    operands = (x for module in modules for call in calls(module) for x in call.operands)
    constants = {x for x in operands if isinstance(x, Constant)}
    assert constants >= {Constant(np.float32(number)) for number in (0.0, -0.0, 1.0, 1e-9)}


def test_some_outputs_are_also_read(modules):
    def shares(function):
        read = {var for binding in function.bindings for var in walk.free_vars(binding.value)}
        return bool(read & set(walk.free_vars(function.result)))

    assert sum(shares(module.main) for module in modules) > 0.1 * len(modules)


@pytest.mark.parametrize("format", ["ir", "onnx"])
def test_every_feature_can_be_drawn(format):
    for name in features(format):
        assert any(build([(name, seed)], 0, format).features for seed in range(3)), name


def test_every_op_with_samples_is_a_feature():
    assert set(registry()) - set(features()) == {"opaque", "require", "stored", "write"}


def test_a_new_op_is_generated_from_its_record_alone(monkeypatch):
    newcomer = evolve(ops.log, name="newcomer")
    monkeypatch.setitem(REGISTERED, "newcomer", newcomer)
    module = generate(0, favour=only("newcomer")).module
    assert newcomer in [call.op for call in calls(module)]
    assert "newcomer" not in features("onnx")


def test_twins_differ_in_one_attribute():
    changes = Counter()
    for seed in range(60):
        found = calls(build([("twin:attribute", seed)], 0, "ir").module)
        for at, p in enumerate(found):
            twins = [q for q in found[:at] if (q.op, q.operands) == (p.op, p.operands)]
            keys = set(p.attrs) - {"stream"}
            changes.update(sum(q.attrs[key] != p.attrs[key] for key in keys) for q in twins)
    assert set(changes) == {1}
    assert changes[1] >= 45


@pytest.mark.parametrize("op", ["pad", "max_pool", "negative"])
def test_an_everyday_op_follows_many_others(op):
    before = set()
    for seed in range(80):
        bindings = build([(f"chain:{op}", seed)], 0, "ir").module.main.bindings
        made = {b.var: b.value for b in bindings if isinstance(b.value, Call)}
        firsts = (made.get(call.operands[0]) for call in made.values() if call.op.name == op)
        before.update(call.op.name for call in firsts if call)
    assert len(before) >= 25


def test_favour_reweights():
    def share(favour):
        return np.mean(["roll" in generate(seed, favour=favour).features for seed in range(80)])

    assert share(None) < 0.1 < 0.4 < share({"roll": 100})
    assert share({"roll": 0}) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "torch"}, "expected 'ir' or 'onnx'"),
        ({"favour": {"rol": 2}}, "cannot favour 'rol'"),
        ({"favour": {"roll": -1}}, "expected a finite number"),
        ({"favour": {"roll": float("nan")}}, "expected a finite number"),
        ({"favour": only()}, "every feature is favoured by 0"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(irtest.Error, match=message):
        generate(0, **options)


def digest(seeds):
    parts = {
        seed: (str(generate(seed).model), generate(seed, format="onnx").model.SerializeToString())
        for seed in seeds
    }
    return hashlib.sha256(repr(sorted(parts.items())).encode()).hexdigest()


def test_a_seed_gives_one_graph_in_any_process_and_order(pytestconfig):
    script = "import tests.fuzz.generator.test_generate as t; print(t.digest(range(80)[::-1]))"
    child = subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, "PYTHONHASHSEED": "12345"},
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        check=True,
    )
    assert child.stdout.strip() == digest(range(80))


def test_negative_and_huge_seeds_have_graphs_of_their_own():
    assert len({str(generate(seed).module) for seed in (7, -7, 2**80 + 7)}) == 3


def test_a_chain_does_not_go_on_from_a_scalar():
    verify(generate(12884904008).module)
