"""PyTorch source computes what the ops' own kernels do."""

import itertools
import runpy

import numpy as np
import pytest
import torch

import irtest
from irtest.codegen.torch import kernels, through_torch
from irtest.codegen.torch.spelling import DIRECT, KERNELS
from irtest.ir import Builder, CannotRun, RunError, tensor
from irtest.ir.op import Structure, registry
from tests.frontends.torch.support import assert_same

OPS = {name: op for name, op in registry().items() if op.kernel.__module__.startswith("irtest")}
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def one_call(op, operands, attrs, fixed=()):
    """A module of one call, and its inputs: all operands but those at the positions `fixed`."""
    b, given = Builder(), [np.asarray(operand) for operand in operands]
    atoms = [
        x if at in fixed else b.param(f"x{at}", tensor(x.dtype.name, x.shape))
        for at, x in enumerate(given)
    ]
    b.function(b.call(op, *atoms, **attrs))
    return b.module(), [x for at, x in enumerate(given) if at not in fixed]


def assert_agrees(module, *inputs):
    assert_same(irtest.compile(module, "torch")(*inputs), irtest.compile(module)(*inputs))


def structural(op):
    return [at for at, domain in op.domains.items() if isinstance(domain, Structure)]


def test_every_op_has_a_spelling():
    # Source is emitted for a model's first call, which has no marks of state.
    assert OPS.keys() - {"stored", "write"} == DIRECT.keys() | KERNELS
    assert all(hasattr(kernels, name) for name in KERNELS)


@pytest.mark.parametrize("name", sorted(OPS.keys() - {"opaque"}))
def test_an_op_on_its_samples(name):
    op = OPS[name]
    for sample in op.samples(np.random.default_rng(1)):
        for fixed in ((), structural(op), range(1, len(sample.operands))):
            module, inputs = one_call(op, sample.operands, sample.attrs, fixed)
            assert_agrees(module, *inputs)


@pytest.mark.slow
def test_the_samples_of_all_ops_survive_tracing():
    b, inputs, results = Builder(), [], []
    for op in OPS.values():
        for sample in op.samples(np.random.default_rng(1)):
            if sample.attrs.get("coordinates") != "tf_crop_and_resize":
                atoms = list(sample.operands)
                for at in set(range(len(atoms))) - set(structural(op)):
                    inputs.append(atoms[at])
                    atoms[at] = b.param(
                        f"x{len(inputs)}", tensor(atoms[at].dtype.name, atoms[at].shape)
                    )
                results.append(b.call(op, *atoms, **sample.attrs))
    b.function(tuple(results))
    assert_same(
        irtest.compile(through_torch(b.module()))(*inputs), irtest.compile(b.module())(*inputs)
    )


def test_slices_in_both_directions():
    x, bounds = normal(5), (-(2**63), -7, -5, -2, 0, 3, 5, 2**63 - 1)
    for start, stop, step in itertools.product(bounds, bounds, (1, 2, -1, -3, 2**63 - 1)):
        vectors = [start], [stop], [0], [step]
        expected = OPS["slice"](x, *map(np.array, vectors))
        assert kernels.slice(torch.tensor(x), *vectors).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "name", ["max_pool", "average_pool", "argmax_pool", "conv", "conv_transpose"]
)
def test_windows_of_random_geometry(name):
    rng = np.random.default_rng(2)
    for _ in range(40):
        rank = rng.integers(1, 4)
        window, strides, dilations = rng.integers(1, 4, (3, rank)).tolist()
        pads = [rng.integers(0, min(window), 2 * rank).tolist(), [min(window) // 2] * 2 * rank]
        pads += [] if name == "conv_transpose" else ["same_upper", "same_lower"]
        attrs = {"strides": strides, "dilations": dilations, "pads": pads[rng.integers(len(pads))]}
        operands = [normal(2, 2, *rng.integers(7, 10, rank))]
        if "conv" in name:
            operands.append(normal(2, 2, *window))
        else:
            attrs |= {"window": window, "ceil_mode": bool(rng.integers(2))}
            attrs |= {"count_pads": bool(rng.integers(2))} if name == "average_pool" else {}
        module, inputs = one_call(name, operands, attrs)
        assert_agrees(module, *inputs)


@pytest.mark.parametrize(
    ("name", "operands", "attrs"),
    [
        ("sign", [np.float32([np.nan, -0.0, 2])], {}),
        ("reduce_sum", [normal(2, 3), np.int64([])], {}),
        ("reduce_max", [normal(2, 0), [1]], {}),
        ("reduce_mean", [np.int32([-7, 2]), [0]], {}),
        ("divide", [np.int8([-7, 7]), np.int8(2)], {}),
        ("pad", [normal(3), [7], [8], np.float32(0)], {"mode": "reflect"}),
        ("pad", [np.int64([1]), [1], [0], np.int64(2**62 + 1)], {}),
        ("max_pool", [np.int8([[[-5, -3, -9]]])], {"window": [2], "pads": [1, 1]}),
        ("cast", [np.float32([1e9, -1e9])], {"dtype": "float16", "saturate": True}),
        ("batch_norm", [normal(2, 3), *np.abs(normal(4, 3))], {"axis": -1, "epsilon": 0.0}),
    ],
)
def test_where_torch_would_mean_something_else(name, operands, attrs):
    module, inputs = one_call(name, operands, attrs, range(1, len(operands)))
    assert_agrees(module, *inputs)


FLOW = """
def main(x: f32[n, 4], limit: i64):
    if greater(reduce_sum(x, [0, 1]), 0.0):
        y = reshape(x, [2 * n, 2])
    else:
        y = reshape(negative(x), [2 * n, 2])
    def body(trip, total):
        return less(trip, 2), add(total, y)
    (z,) = loop(body, limit, True, y)
    return z
"""


def test_branches_and_loops_run_and_trace():
    module = irtest.parse(FLOW)
    traced = irtest.compile(through_torch(module))
    for inputs in ((np.abs(normal(3, 4)), 9), (-np.abs(normal(1, 4)), 1), (normal(5, 4), 0)):
        assert_agrees(module, *inputs)
        assert_same(traced(*inputs), irtest.compile(module)(*inputs))


def test_emitted_source_defines_main_on_tensors(tmp_path):
    b, weight = Builder(), normal(4, 40)
    x = b.param("torch", tensor("float32", ["kernels", 4]))
    b.function(b.op.relu(b.op.add(b.op.matmul(x, weight), 0.1), name="flow"))
    for weights in (None, tmp_path / "model.safetensors"):
        (tmp_path / "model.py").write_text(irtest.emit(b.module(), "torch", weights))
        x = torch.tensor(normal(3, 4)).requires_grad_()
        result = runpy.run_path(str(tmp_path / "model.py"))["main"](x)
        torch.testing.assert_close(result, (x @ torch.tensor(weight) + 0.1).relu())
        assert result.requires_grad


def test_a_round_trip_keeps_sizes_dynamic():
    module = irtest.parse(
        "def main(x: f32[n, m, 4]):\n"
        "    rows = reshape(x, concat(slice(shape_of(x), [0], [1], [0], [1]), [-1]))\n"
        "    return softmax(rows), shape_of(rows)"
    )
    assert irtest.assert_roundtrip(module, via="torch").verdict == "equivalent"
    assert not through_torch(module).main.params[0].type.is_static


def test_failures_say_whose_fault_they_are():
    lookup = irtest.parse(
        'def main(i: i64[1]):\n    y = gather(f32([1, 2]), i) @ "table"\n    return y'
    )
    with pytest.raises(RunError, match="at table"):
        irtest.compile(lookup, "torch")([2])
    with pytest.raises(CannotRun, match="not implemented"):
        irtest.compile(irtest.parse("def main(x: u32[1]):\n    return add(x, x)"), "torch")([2])


def test_opaque_calls_run_in_their_home():
    x = torch.tensor(normal(3))
    module = irtest.load(lambda x: x.lgamma() + 1, (x,))
    assert_agrees(module, x.numpy())
    assert irtest.assert_roundtrip(module, via="torch").verdict == "equivalent"


@pytest.mark.parametrize(
    "text",
    [
        "def main(x: bool[n, 1]): return nonzero(nonzero(x))",
        "def main(x: f32[n, 4]):\n"
        "    return reshape(x, concat([4], gather(shape_of(x), [0])), zero_copies=True)",
    ],
)
def test_an_open_size_stays_open_on_the_way_back(text):
    back = through_torch(module := irtest.parse(text))
    assert not isinstance(back.main.params[0].type.shape[0], int)
    irtest.assert_equivalent(module, back)


def test_what_cannot_be_traced_is_refused_with_its_own_reason():
    stacking = irtest.parse(
        "def main(x: f32[2]):\n"
        "    def body(trip, v):\n"
        "        return True, v, negative(v)\n"
        "    return loop(body, 2, True, x)"
    )
    with pytest.raises(CannotRun, match=r"^a loop that stacks its results"):
        through_torch(stacking)
