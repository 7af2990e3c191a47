"""No op makes a huge result out of small operands, and no loop runs for ever."""

import numpy as np
import pytest

import irtest
from irtest import ops
from irtest.ir import LimitExceeded, limits
from irtest.ir.op import registry
from irtest.ops.evaluator import Evaluator

N = 10**6
ENDLESS = 2**63 - 1


def ones(*shape, dtype=np.float32):
    return np.broadcast_to(np.ones((), dtype), shape)


def ints(*numbers):
    return np.array(numbers, np.int64)


BLOW_UPS = {
    "expand": lambda: ops.expand(ones(), ints(N, N)),
    "tile": lambda: ops.tile(ones(1, 1), ints(N, N)),
    "pad": lambda: ops.pad(ones(1, 1), ints(N, N), ints(0, 0), ones()),
    "concat": lambda: ops.concat(*[ones(10**8)] * 10**4),
    "arange": lambda: ops.arange(ints(0), ints(N * N), ints(1)),
    "random": lambda: ops.random_normal(ints(N, N), ints(0), stream=0),
    "gather": lambda: ops.gather(ones(2, N), ones(N, dtype=np.int64)),
    "gather_nd": lambda: ops.gather_nd(ones(2, N), ones(N, 1, dtype=np.int64)),
    "matmul": lambda: ops.matmul(ones(N, 1), ones(1, N)),
    "matmul of batches": lambda: ops.matmul(ones(N, 1, 1, 1), ones(N, 1, 1)),
    "matmul of nothing": lambda: ops.matmul(ones(N, 0), ones(0, N)),
    "einsum": lambda: ops.einsum(ones(N), ones(N), equation="i,j"),
    "einsum of batches": lambda: ops.einsum(ones(N, 1, 1), ones(N, 1), equation="...i,...i"),
    "sum of nothing": lambda: ops.reduce_sum(ones(N, 0, N), ints(1)),
    "conv": lambda: ops.conv(ones(1, 1, N), ones(N, 1, 1)),
    "conv_transpose": lambda: ops.conv_transpose(ones(1, 1, N), ones(1, 1, 1), strides=(N,)),
    "max_pool": lambda: ops.max_pool(ones(1, 1, 1, 1), window=(1, 1), pads=(N, N, N, N)),
    "resize": lambda: ops.resize(ones(1, 1), ints(N, N), ones(0), axes=(0, 1)),
    "resize on the way": lambda: ops.resize(ones(1, N), ints(N, 1), ones(0), axes=(0, 1)),
}


@pytest.mark.parametrize("name", BLOW_UPS)
def test_a_huge_result_is_refused_before_it_is_made(name):
    with pytest.raises(LimitExceeded, match="raise --max-elements"):
        BLOW_UPS[name]()


@pytest.mark.parametrize(
    "op", [op for op in registry().values() if op.elementwise and len(op.operand_names) > 1]
)
def test_every_broadcast_is_checked(op):
    sample = next(iter(op.samples(np.random.default_rng(0))))
    first, *others = (operand.dtype for operand in sample.operands)
    with pytest.raises(LimitExceeded, match="raise --max-elements"):
        op(ones(N, 1, dtype=first), *(ones(N, dtype=dtype) for dtype in others), **sample.attrs)


def test_a_large_result_within_the_limit_is_made():
    with limits.applied(max_elements=N):
        assert ops.matmul(ones(1000, 1), ones(1, 1000)).size == N
        with pytest.raises(LimitExceeded, match="over 1,000,000 elements"):
            ops.matmul(ones(1001, 1), ones(1, 1000))


@pytest.fixture(params=["generated code", "evaluator"])
def run(request):
    def run(*lines, x):
        module = irtest.parse("def main(x: f32[n]):\n    " + "\n    ".join(lines))
        if request.param == "evaluator":
            return Evaluator(module).run(module.main, [x])[0]
        return irtest.compile(module)(x)[0]

    return run


def counting(trips):
    return "def body(t, s):", "    return True, add(s, 1.0)", f"return loop(body, {trips}, True, x)"


def test_a_loop_may_take_every_trip_and_no_more(run):
    with limits.applied(max_trips=50):
        for _ in range(2):
            assert run(*counting(50), x=ones(1)) == 51
        with pytest.raises(LimitExceeded, match="running after 50 trips; raise --max-trips"):
            run(*counting(51), x=ones(1))


def test_loops_within_loops_share_their_trips(run):
    nested = [
        "def outer(t, s):",
        "    def inner(u, v):",
        "        return True, add(v, 1.0)",
        "    (w,) = loop(inner, 9, True, s)",
        "    return True, w",
        "return loop(outer, 10, True, x)",
    ]
    with limits.applied(max_trips=100):
        assert run(*nested, x=ones(1)) == 91
    with limits.applied(max_trips=99), pytest.raises(LimitExceeded, match="99 trips in all"):
        run(*nested, x=ones(1))


def growing(part, trips):
    step = f"    return True, concat(s, {part})"
    return "def body(t, s: f32[None]):", step, f"return loop(body, {trips}, True, x)"


def test_a_state_that_doubles_meets_the_memory_limit(run):
    with limits.applied(max_memory="20MB"), pytest.raises(LimitExceeded, match="--max-memory"):
        run(*growing("s", 100), x=ones(1))


def test_a_state_that_grows_without_end_uses_its_trips_sooner(run):
    with limits.applied(max_trips=1000):
        assert run(*growing("x", 500), x=ones(1000)).size == 501_000
        with pytest.raises(LimitExceeded, match=r"loop's 1\d\d trips with a large state"):
            run(*growing("x", ENDLESS), x=ones(1000))


def test_small_scanned_values_add_up(run):
    scan = "def body(t, s):", "    return True, s, negative(s)", "return loop(body, 9999, True, x)"
    with limits.applied(max_memory="1MB"), pytest.raises(LimitExceeded, match="--max-memory"):
        run(*scan, x=ones(1000))
