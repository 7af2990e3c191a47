"""The mutation benchmark's cases and scoring, checked without irtest."""

from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("onnxruntime")

from benchmarks.mutation import cases, inputs, runtime, score
from benchmarks.mutation.faults import FAULTS
from benchmarks.mutation.referee import Referee
from benchmarks.mutation.rewrites import REWRITES
from benchmarks.mutation.summary import summary

RARE_KINDS = ("sizes", "tables", "thresholds", "opaque")


def answering(verdict, witness=None, culprit=()):
    """A stand-in for `irtest.diff` that always gives the same report."""
    report = SimpleNamespace(verdict=verdict, witness=witness, culprit=SimpleNamespace(b=culprit))
    return lambda a, b: report


def short_case(name):
    """The rule's first case whose hints are short enough to run at once."""
    built = (cases.build(f"{name}-{seed}-0") for seed in range(100))
    return next(
        case for case in built if all(hint.sizes.get("sequence", 0) < 600 for hint in case.hints)
    )


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gives_a_valid_graph_and_names_its_values(name):
    case = cases.build(f"{name}-0-0")
    graph = case.b.graph
    assert runtime.Session(case.a).run(inputs.plain(case)) is not None
    assert graph != case.a.graph
    inner = [inner for node in graph.node for field in node.attribute for inner in field.g.node]
    assert set(case.culprits) & {value for node in (*graph.node, *inner) for value in node.output}


@pytest.mark.parametrize("name", [name for name in FAULTS if FAULTS[name].kind in RARE_KINDS])
def test_a_rare_fault_shows_on_its_hints(name):
    case = short_case(name)
    assert Referee(case).finds_difference(trials=0 if case.hints else 1)


@pytest.mark.parametrize("name", [name for name in FAULTS if FAULTS[name].kind == "small"])
def test_a_small_fault_stands_clear_of_rounding(name):
    assert Referee(cases.build(f"{name}-0-0")).finds_difference(trials=14)


def test_an_embedded_pair_is_of_real_size_and_its_hint_still_shows_the_fault():
    case = cases.build("clip_behind_norm-0-0-embedded")
    assert len(case.a.graph.node) > 300
    assert sum(np.prod(tensor.dims) for tensor in case.a.graph.initializer) > 2e6
    referee = Referee(case)
    assert not referee.plain_check_fails()
    assert referee.finds_difference(trials=0)


def test_a_short_run_has_every_kind():
    kinds = {rule.kind for rule in FAULTS.values()}
    ids = cases.case_ids(list(FAULTS.values()), len(kinds), seed=0)
    assert {FAULTS[case_id.partition("-")[0]].kind for case_id in ids} == kinds


@pytest.mark.parametrize("name", REWRITES)
def test_a_rewrite_agrees_in_onnxruntime(name):
    case = short_case(name)
    assert runtime.is_valid(case.b)
    assert case.b.graph != case.a.graph
    assert not Referee(case).finds_difference(trials=7)


def test_an_id_fixes_its_case():
    assert cases.build("wrong_operand-3-1") == cases.build("wrong_operand-3-1")
    assert cases.build("wrong_operand-3-1").a != cases.build("wrong_operand-4-1").a


def test_every_other_fault_is_planted_on_a_rewritten_graph():
    assert not cases.build("float_detour-0-0").rewrites
    assert cases.build("float_detour-0-1").rewrites


@pytest.mark.parametrize("case_id", ["", "nothing-0-0", "float_detour-0", "float_detour-0-x"])
def test_a_bad_id_is_refused(case_id):
    with pytest.raises(ValueError, match="not a case id"):
        cases.build(case_id)


def test_a_fault_is_scored_by_verdict_witness_and_culprit():
    case = cases.build("weights_transposed-0-0")
    witness = inputs.plain(case)
    assert score.judge(case, answering("equivalent")).problem == "miss"
    assert score.judge(case, answering("different")).problem == "unconfirmed witness"
    assert score.judge(case, answering("different", witness, ["x"])).problem == "not located"
    assert score.judge(case, answering("different", witness, case.culprits)).problem is None


def test_a_false_alarm_is_listed_and_fails_the_run():
    case = cases.build("matmul_in_blocks-0-0")
    outcomes = [score.judge(case, answering("different", inputs.plain(case)))]
    assert list(summary(outcomes))[-1].split()[:3] == ["false", "alarm", case.id]
    assert not score.meets_target(outcomes)


def test_one_miss_fails_the_run():
    case = cases.build("weights_transposed-0-0")
    caught = score.judge(case, answering("different", inputs.plain(case), case.culprits))
    assert score.meets_target([caught] * 99 + [score.judge(case, answering("inconclusive"))])
    assert not score.meets_target([caught] * 99 + [score.judge(case, answering("equivalent"))])


def test_a_crash_is_an_outcome():
    case = cases.build("operands_commuted-0-0")
    assert score.judge(case, lambda a, b: np.zeros(1)[1]).problem == "crash"
