"""Proofs take a type rule at its word: what it rules out fails, and what it is sure of runs."""

import numpy as np
import pytest

from irtest.ir import Call, Role, TypeMismatch, symbol, types
from irtest.ir.dtypes import name_of
from irtest.ir.inference import KERNEL_FAILURES, fact_of_array, infer_call
from irtest.ir.op import registry
from irtest.ir.operand import Operand, type_of_fact

OPS = [op for op in registry().values() if op.role not in (Role.OPAQUE, Role.STATE)]
ROUNDS = 36


def disturbed(array, constant, rng):
    """An operand with other sizes or, if it holds sizes and indices, other contents."""
    if rng.random() < 0.5:
        return array
    if constant and array.dtype.kind == "i" and rng.random() < 0.8:
        return np.asarray(array + rng.choice([0, 0, 1, -1, -3, 4], array.shape))
    shape = [rng.choice([size, size, size, 0, 1, size + 1]) for size in array.shape]
    if rng.random() < 0.15:
        shape = shape[1:] if rng.random() < 0.5 else [1, *shape]
    return np.resize(array, shape) if array.size else array


def run(op, arrays, attrs):
    try:
        with np.errstate(all="ignore"):
            result = op(*arrays, **attrs)
    except KERNEL_FAILURES:
        return None
    return result if isinstance(result, tuple) else (result,)


def facts_of(arrays, constants, symbolic):
    facts, sizes = [], {}
    for at, array in enumerate(arrays):
        names = {f"n{at}_{axis}": size for axis, size in enumerate(array.shape)}
        sizes.update(names)
        shape = tuple(map(symbol, names)) if symbolic else array.shape
        facts.append(
            fact_of_array(array) if constants[at] else Operand(name_of(array.dtype), shape)
        )
    return facts, sizes


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
@pytest.mark.parametrize("symbolic", [False, True])
def test_a_call_fails_exactly_when_its_type_rule_says_so(op, symbolic):
    rng = np.random.default_rng(0)
    for sample in op.samples(rng):
        constants = [at in op.domains and not op.elementwise for at in range(len(sample.operands))]
        for _ in range(ROUNDS // 6 if op.elementwise else ROUNDS):
            arrays = [
                disturbed(*pair, rng) for pair in zip(sample.operands, constants, strict=True)
            ]
            shown = [x.tolist() if c else x.shape for x, c in zip(arrays, constants, strict=True)]
            results = run(op, arrays, sample.attrs)
            facts, sizes = facts_of(arrays, constants, symbolic)
            try:
                inferred = infer_call(Call(op, (), op.complete(sample.attrs)), facts)
            except TypeMismatch:
                assert results is None, shown
                continue
            if not all(condition.holds(sizes) for condition in inferred.conditions):
                assert results is None, shown
            elif results is None:
                assert inferred.unsure, shown
            else:
                stated = types.leaves(types.substitute(type_of_fact(inferred.fact), sizes))
                for result, type_ in zip(results, stated, strict=True):
                    pairs = zip(result.shape, type_.shape or result.shape, strict=True)
                    assert all(n in (m, None) for m, n in pairs), shown
