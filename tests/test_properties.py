"""What must hold of every graph, tried on random ones. `-m slow` tries many more."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import irtest
from irtest.ir import verify
from irtest.ir.structure import structural_diff
from irtest.passes import BUILT_IN, canonicalize, eliminate_dead_code
from tests.passes.support import count_ops, inputs_for, outcome
from tests.random_graphs import recipes, twins


@pytest.fixture(params=[1, pytest.param(10, marks=pytest.mark.slow)], ids=["quick", "long"])
def for_all(request):
    """`for_all(examples, *strategies)` as a decorator runs a property at once, always seeded."""

    def run(examples, *strategies):
        seeded = settings(
            max_examples=examples * request.param,
            derandomize=True,
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=[HealthCheck.too_slow, HealthCheck.nested_given],
        )
        return lambda holds: seeded(given(*strategies)(holds))()

    return run


def assert_same_structure(a, b):
    assert structural_diff(a, b).first_mismatch is None


def assert_bit_equal(a, b):
    """Wherever `a` runs, `b` gives the same bits."""
    for seed, size in enumerate([2, 3, 1, 4]):
        arrays = inputs_for(a, {"n": size}, seed)
        expected = outcome(a, arrays)
        assert expected is None or outcome(b, arrays) == expected


def test_random_graphs_are_varied_well_formed_and_mostly_run(for_all):
    ops, ran = Counter(), Counter()

    @for_all(150, recipes)
    def _(recipe):
        verify(module := recipe.build())
        ops.update(count_ops(module))
        ran[outcome(module, inputs_for(module)) is not None] += 1

    assert len(ops) >= 40
    assert ran[True] > 5 * ran[False]


def test_print_then_parse_is_the_identity(for_all):
    @for_all(100, recipes)
    def _(recipe):
        module = recipe.build()
        again = irtest.parse(str(module))
        assert_same_structure(module, again)
        assert str(again) == str(module)


def test_canonicalising_is_idempotent_and_bit_exact(for_all):
    @for_all(150, recipes)
    def _(recipe):
        module = recipe.build()
        canonical = canonicalize(module)
        assert_bit_equal(module, canonical)
        assert_same_structure(canonical, canonicalize(canonical))


def test_whatever_is_proved_is_bit_equal_when_run(for_all):
    evidence = Counter()

    @for_all(100, twins())
    def _(pair):
        a, b = (recipe.build() for recipe in pair)
        report = irtest.diff(a, b, trials=1)
        evidence[report.evidence] += 1
        if report.evidence in ("structural", "proved"):
            # A binding that nothing reads means nothing, even if it would fail when run.
            assert_bit_equal(a, eliminate_dead_code(b))

    assert evidence["proved"] >= 5
    assert evidence["witness"] >= 5


def test_every_built_in_pass_keeps_every_bit(for_all):
    @for_all(20, recipes)
    def _(recipe):
        module = recipe.build()
        for transform in BUILT_IN.values():
            verify(result := transform(module))
            if result is not module:
                assert_bit_equal(module, result)


def test_built_in_passes_pass_check_pass_in_any_order(for_all):
    @for_all(30, recipes, st.lists(st.sampled_from(sorted(BUILT_IN)), min_size=1, max_size=3))
    def _(recipe, names):
        # Nearly always this is proved, but not where layout ops meet a size that may be 0.
        assert irtest.check_pass(names, recipe.build()).verdict == "equivalent"


def test_the_named_pipelines_are_indifferent_to_spelling(for_all):
    @for_all(15, recipes)
    def _(recipe):
        irtest.check_pass("canonicalize,fuse", recipe.build(), indifferent_to_spelling=True)


def test_builder_source_rebuilds_the_same_structure(for_all):
    @for_all(40, recipes)
    def _(recipe):
        assert irtest.assert_roundtrip(recipe.build(), via="builder").evidence == "structural"
