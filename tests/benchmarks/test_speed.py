"""The speed benchmark's workloads, checks and table. Nothing here depends on a time."""

import functools
import json
import sys

import numpy as np
import onnx
import pytest

import irtest
from benchmarks.speed import __main__ as command
from benchmarks.speed import graphs, measuring, peers, rows, table
from benchmarks.speed.answers import PROVED, TESTED, Answer
from benchmarks.speed.measuring import Method, WrongAnswer
from benchmarks.speed.table import Failure, Result

X = np.random.default_rng(0).standard_normal(graphs.UNIT_INPUT, np.float32)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("rewritten", "evidence"), [(graphs.respelled, "proved"), (graphs.folded, "tested")]
)
def test_the_unit_models_are_equivalent_but_not_by_structure(rewritten, evidence, seed):
    a, b = graphs.unit_model(seed), rewritten(seed)
    onnx.checker.check_model(b, full_check=True)
    report = irtest.diff(a, b)
    assert (report.verdict, report.evidence) == ("equivalent", evidence)
    assert not report.structural_equal
    first, second = (irtest.compile(model, "onnxruntime")(X)[0] for model in (a, b))
    np.testing.assert_allclose(second, first, rtol=1e-4)


def test_the_chain_has_its_length_and_needs_a_proof():
    a, b = graphs.chain(50), graphs.chain(50, commuted=True)
    report = irtest.diff(a, b)
    assert (len(a.graph.node), report.evidence, report.structural_equal) == (50, "proved", False)


def test_a_row_names_its_work_and_its_target(tmp_path):
    (result,) = rows.growth(
        "Chain of {} nodes", graphs.chain, 100, PROVED, Method(repeats=1), tmp_path
    )
    assert result.work == "Chain of 100 nodes: `proved`"
    assert (result.peer_name, result.target) == ("ours on 10", 13)


def test_a_row_refuses_a_wrong_answer(tmp_path):
    with pytest.raises(WrongAnswer, match="found different"):
        rows.unit_test(lambda seed: graphs.folded(seed + 1), TESTED, 1, Method(), tmp_path)


def test_other_evidence_is_a_wrong_answer():
    with pytest.raises(WrongAnswer, match=r"expected equivalent \(proved\)"):
        PROVED.check("equivalent", "tested")


@pytest.mark.parametrize("culprit", [None, {"b": ["other"]}, {"b": ["bad", *"abcdefghijkl"]}])
def test_a_fault_must_be_located_narrowly(culprit):
    answer = Answer("different", "witness", {"bad"})
    report = {"verdict": "different", "evidence": "witness"}
    answer.check_json(json.dumps(report | {"culprit": {"b": ["bad", "next"]}}))
    with pytest.raises(WrongAnswer, match="bad"):
        answer.check_json(json.dumps(report | {"culprit": culprit}))


def test_sides_take_turns_and_the_warm_up_does_not_count():
    calls = []

    def side(name, costs):
        return lambda number: calls.append(name) or costs[number]

    sides = side("a", [99, 1, 2, 9]), side("b", [99, 30, 10, 20])
    assert Method(repeats=3).medians(*sides, repeats=7) == [2, 20]
    assert "".join(calls) == "abababab"


def test_only_our_caches_are_emptied_between_repeats():
    ours, theirs = functools.cache(abs), functools.cache(abs)
    ours.__module__ = "irtest.passes.example"
    ours(1), theirs(1)
    measuring.forget()
    assert (ours.cache_info().currsize, theirs.cache_info().currsize) == (0, 1)


def test_a_command_must_exit_as_expected():
    with pytest.raises(WrongAnswer, match=r"exited 1, not 0:\nbroken"):
        measuring.run([sys.executable, "-c", "raise SystemExit('broken')"])


def test_peak_memory_is_the_childs_own():
    held_here = np.ones(200_000_000, np.uint8)
    peak, printed = measuring.peak_bytes([sys.executable, "-c", "print(len(b'x' * 50_000_000))"])
    assert printed == "50000000\n"
    assert 50_000_000 < peak < held_here.nbytes


def test_token_inputs_are_valid():
    inputs = peers.INPUTS["distilgpt2"]
    assert inputs.flags(2) == [
        *("--input-shapes", "input_ids:[2,16]", "attention_mask:[2,16]"),
        *("--val-range", "input_ids:[0,50256]", "attention_mask:[1,1]"),
    ]
    assert inputs.arrays(1, seed=0)["attention_mask"].tolist() == [[1] * 16]


@pytest.mark.slow
def test_tvm_really_compares_the_outputs():
    peers.compare_in_tvm(graphs.unit_model(), graphs.folded(), X)
    with pytest.raises(WrongAnswer):
        peers.compare_in_tvm(graphs.unit_model(), graphs.folded(seed=1), X)


def test_the_table():
    results = [
        Result("at the target", 0.5, "TVM", 2, 0.25),
        Result("past it", 12.34, "TVM", 4, 1),
        Result("memory", 9e8, "both files", 6e8, 2.5, in_bytes=True),
        Result("alone", 0.00123),
        Failure("wrong", "why"),
    ]
    assert table.markdown(results).splitlines() == [
        "| Work | Ours | Peer | Ratio | Target | Result |",
        "|---|---|---|---|---|---|",
        "| at the target | 500 ms | 2 s (TVM) | 0.25 | 0.25 | met |",
        "| past it | 12.3 s | 4 s (TVM) | 3.08 | 1 | **missed** |",
        "| memory | 900 MB | 600 MB (both files) | 1.5 | 2.5 | met |",
        "| alone | 1.23 ms |  |  |  | no target |",
        "| wrong |  |  |  |  | **failed** |",
    ]


def met(method, folder):
    return [Result(f"{method.repeats} repeats", 1, "peer", 2, 1)]


def missed(method, folder):
    return [Result("slow", 3, "peer", 2, 1)]


def wrong(method, folder):
    raise WrongAnswer("found different")


@pytest.mark.parametrize(("row", "code"), [("met", 0), ("missed", 1), ("wrong", 1)])
def test_the_command_exits_1_unless_every_target_is_met(row, code, monkeypatch, capsys):
    monkeypatch.setattr(command, "ROWS", {"met": met, "missed": missed, "wrong": wrong})
    assert command.main(["--only", row, "--only", "met", "--repeats", "4"]) == code
    printed = capsys.readouterr()
    assert "| 4 repeats | 1 s |" in printed.out
    assert f"numpy {np.__version__}" in printed.out
    assert ("found different" in printed.err) == (row == "wrong")


@pytest.mark.parametrize("arguments", [["--only", "nothing"], ["--repeats", "0"]])
def test_bad_usage_exits_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        command.main(arguments)
