"""What the tests of passes share: a small prover, and runs compared bit for bit."""

from collections import Counter

import numpy as np

from irtest.ir import Call, RunError, TypeMismatch, dims, parse, types, walk
from irtest.ir.dtypes import is_float, to_numpy
from irtest.ops.evaluator import Evaluator
from irtest.passes.canonical import Canonicalizer
from irtest.passes.needs import unmet
from irtest.passes.rewriter import Scope

SPECIAL_FLOATS = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3e38]


def graph(params, result):
    """A module whose `main` returns one expression. END is the open bound of a slice."""
    return parse(f"def main({params}):\n    return {result.replace('END', str(2**63 - 1))}")


def proves(a, b, least=1, sizes=None, name_unknown=False):
    """Whether `b` has the canonical form of `a`, and runs wherever `a` does."""
    sweep = Canonicalizer()
    names = types.symbol_sites(param.type for param in a.main.params)
    symbols = {name: dims.symbol(name, least) for name in names} | (sizes or {})
    params = [sweep.param(p.name, types.substitute(p.type, symbols)) for p in a.main.params]
    if name_unknown:
        params = [sweep.param(p.name, _with_named_sizes(p, least)) for p in params]
    sides = []
    for module in (a, b):
        sweep.needs, sweep.effects = set(), []
        try:
            result = sweep.copy_body(module.main, params, Scope(module, symbols))
        except TypeMismatch:
            return False
        sides.append(((sweep.number(result), sweep.effects), sweep.needs))
    return sides[0][0] == sides[1][0] and not unmet(sides[1][1], sides[0][1])


def _with_named_sizes(param, least):
    sizes = enumerate(param.type.shape)
    named = [dims.symbol(f"{param.name}{at}", least) if n is None else n for at, n in sizes]
    return types.tensor(param.type.dtype, named)


def inputs_for(module, sizes=None, seed=0):
    """Seeded inputs, with both zeros, infinities and NaN among the floats."""
    rng = np.random.default_rng(seed)
    names = types.symbol_sites(param.type for param in module.main.params)
    sizes = {name: 2 + at for at, name in enumerate(names)} | (sizes or {})
    arrays = []
    for param in module.main.params:
        declared = types.substitute(param.type, sizes)
        shape = (
            (2, 3) if declared.shape is None else [2 if n is None else n for n in declared.shape]
        )
        if is_float(declared.dtype):
            special = rng.random(shape) < 0.3 * (seed % 2)
            values = np.where(special, rng.choice(SPECIAL_FLOATS, shape), rng.normal(size=shape))
        else:
            values = rng.integers(0, 2, shape) if seed % 2 else rng.integers(-2, 2, shape)
        with np.errstate(over="ignore"):
            arrays.append(np.asarray(values).astype(to_numpy(declared.dtype)))
    return arrays


def outcome(module, arrays):
    """The dtype, shape and bytes of each result, with all NaNs alike; `None` for a failure."""
    try:
        return _bits(Evaluator(module).run(module.main, arrays))
    except RunError:
        return None


def _bits(value):
    if isinstance(value, tuple):
        return [_bits(item) for item in value]
    if value.dtype.kind == "f":
        value = np.where(np.isnan(value), np.array(np.nan, value.dtype), value)
    return value.dtype, value.shape, value.tobytes()


def assert_same_bits(a, b, sizes=None):
    """`b` gives what `a` gives, on inputs of which `a` takes at least one."""
    trials = [inputs_for(a, sizes, seed) for seed in range(4)]
    expected = [outcome(a, arrays) for arrays in trials]
    assert any(item is not None for item in expected)
    for arrays, wanted in zip(trials, expected, strict=True):
        assert wanted is None or outcome(b, arrays) == wanted


def ops_of(module, function="main"):
    """The names of the ops that a function calls, in order."""
    bindings = walk.all_bindings(module.by_name[function].bindings)
    return [binding.value.op.name for binding in bindings if isinstance(binding.value, Call)]


def count_ops(module):
    return Counter(name for function in module.by_name for name in ops_of(module, function))


def effect(operand, label="print", pure=False):
    """The text of an opaque call, by default one with a side effect."""
    attrs = f'home="onnx", label="{label}", payload=b"", results=[["float32", [2]]], pure={pure}'
    return f"opaque({operand}, {attrs})[0]"


def labels_of(module):
    """The labels of the opaque calls of `main`, in order."""
    calls = (binding.value for binding in walk.all_bindings(module.main.bindings))
    return [
        call.attrs["label"] for call in calls if isinstance(call, Call) and "label" in call.attrs
    ]


def sources_of(module):
    bindings = (b for function in module.functions for b in walk.all_bindings(function.bindings))
    return {name for binding in bindings for name in binding.var.sources}
