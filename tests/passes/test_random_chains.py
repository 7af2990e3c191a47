"""Properties of the exact rules on random graphs, at sizes that include 0 and 1."""

import itertools

import pytest

from irtest.ir import verify
from irtest.ir.operand import Condition
from irtest.ir.structure import structural_equal
from irtest.passes import BUILT_IN, canonicalize, fuse
from irtest.passes.canonical import Canonicalizer
from irtest.passes.rewriter import Scope
from tests.passes.chains import random_chain
from tests.passes.support import inputs_for, outcome, proves

SIZES = [{"n": n, "m": m} for n, m in itertools.product([0, 1, 2, 3, 6], repeat=2)]


class Strict(Canonicalizer):
    def too_deep(self, names):
        raise AssertionError(f"these rules do not converge on a short chain: {names}")


def trials(module):
    """Each distinct input shape once, with what the module gives there."""
    seen = set()
    for seed, sizes in enumerate(SIZES):
        arrays = inputs_for(module, sizes, seed)
        key = (seed % 2, *(array.shape for array in arrays))
        if key not in seen:
            seen.add(key)
            yield sizes, arrays, outcome(module, arrays)


def runnable(seeds):
    for seed in seeds:
        module = random_chain(seed)
        runs = list(trials(module))
        if any(result is not None for _, _, result in runs):
            yield seed, module, runs


def check_bits(seed, module, runs, transform):
    result = transform(module)
    verify(result)
    for sizes, arrays, expected in runs:
        assert expected is None or outcome(result, arrays) == expected, (seed, sizes)


def check_needs(seed, module, runs):
    """The needs of a sweep hold wherever the graph runs and, if all are conditions, only there."""
    sweep = Strict()
    sweep.copy_body(module.main, module.main.params, Scope(module))
    conditions = [item for _, item in sweep.needs if isinstance(item, Condition)]
    live = BUILT_IN["eliminate_dead_code"](module)
    for sizes, arrays, _ in runs:
        met = all(condition.holds(sizes) for condition in conditions)
        if outcome(live, arrays) is not None:
            assert met, (seed, sizes)
        else:
            assert not met or len(conditions) < len(sweep.needs), (seed, sizes)


def check_proofs(seed, module, runs):
    canonical = canonicalize(module)
    assert structural_equal(canonicalize(canonical), canonical), seed
    assert proves(module, canonical, least=0), seed
    if proves(canonical, module, least=0):
        live = BUILT_IN["eliminate_dead_code"](module)
        for sizes, arrays, _ in runs:
            assert outcome(live, arrays) == outcome(canonical, arrays), (seed, sizes)
    if any(result is not None and 0 not in sizes.values() for sizes, _, result in runs):
        assert proves(module, canonical), seed
        assert proves(module, fuse(canonical), name_unknown=True), seed


@pytest.mark.parametrize("batch", range(4))
def test_canonical_forms_keep_bits_and_failures_and_are_proved(batch):
    for case in runnable(range(batch * 100, (batch + 1) * 100)):
        check_bits(*case, canonicalize)
        check_needs(*case)
        check_proofs(*case)


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_pass_alone_keeps_every_bit(name):
    for case in runnable(range(1000, 1025)):
        check_bits(*case, BUILT_IN[name])
