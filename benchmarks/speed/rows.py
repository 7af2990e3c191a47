"""Each workload, its peer and its target."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto
from threadpoolctl import threadpool_limits

import irtest
from benchmarks import models
from benchmarks.editor import Array
from benchmarks.models import large
from benchmarks.speed import graphs, peers
from benchmarks.speed.answers import PROVED, TESTED, Answer
from benchmarks.speed.measuring import (
    Command,
    Method,
    Side,
    forget,
    keep_to_one_core,
    peak_bytes,
    run,
    script,
    with_data_limit,
)
from benchmarks.speed.table import Result

Row = Callable[[Method, Path], list[Result]]
"""Measures, given an empty folder to work in."""

_TITLES = {"minilm": "MiniLM", "resnet50": "ResNet-50", "distilgpt2": "distilgpt2"}
_TITLES |= {"piper": "Piper", "ort_extended": "onnxruntime's extended output"}
_TITLES |= {"vit": "ViT-base", "dinov2": "DINOv2-small", "bert": "BERT-base", "gpt2": "distilgpt2"}
_TITLES |= {"whisper_encoder": "Whisper-tiny's encoder", "fused": "its fused form"}
_WITNESS = Answer("different", "witness")
_TWO_GB = 2 * 10**9
# Gross faults that add no name, on which Polygraphy's bisection converges.
_REDUCED = {"minilm": "fault.dropped_bias", "resnet50": "fault.relu6"}


def unit_test(
    rewritten: Callable[[int], ModelProto], answer: Answer, target: float, method: Method, _: Path
) -> list[Result]:
    x = np.random.default_rng(0).standard_normal(graphs.UNIT_INPUT, np.float32)

    def ours(seed: int) -> float:
        return _diff_here(graphs.unit_model(seed), rewritten(seed), answer, method)

    def peer(seed: int) -> float:
        a, b = graphs.unit_model(seed), rewritten(seed)
        return method.timed(lambda: peers.compare_in_tvm(a, b, x))[0]

    mine, theirs = method.medians(ours, peer, repeats=9)
    work = f"Unit-test model, {rewritten.__name__}: `{answer.evidence}`"
    return [Result(work, mine, "TVM", theirs, target)]


def optimised(
    name: str, answer: Answer, target: float, method: Method, folder: Path
) -> list[Result]:
    original = name.partition(".")[0]
    a, b = models.path(original), models.path(name)

    def peer(_: int) -> float:
        inputs = peers.INPUTS[original]
        return method.timed(lambda: peers.compare_in_polygraphy(a, b, inputs, folder))[0]

    mine, theirs = method.medians(_diff_process(original, name, answer, method), peer, repeats=3)
    return [Result(f"{_pair_title(name)}: `{answer.evidence}`", mine, "Polygraphy", theirs, target)]


def heavy(name: str, method: Method, folder: Path) -> list[Result]:
    keep_to_one_core()
    a, b = models.path(name), models.path(fused := f"{name}.fused")

    def peer(_: int) -> float:
        inputs = peers.INPUTS[name]
        return method.timed(lambda: peers.compare_in_polygraphy(a, b, inputs, folder, 1))[0]

    mine, theirs = method.medians(_diff_process(name, fused, TESTED, method), peer, repeats=3)
    return [Result(f"{_pair_title(fused)}, one core", mine, "Polygraphy", theirs, 1)]


def long_sequence(method: Method, folder: Path) -> list[Result]:
    keep_to_one_core()
    a, b, peaks = models.path("gpt2"), models.path("gpt2.fused"), []

    def ours(_: int) -> float:
        command = [*_diff_command("gpt2", "gpt2.fused"), "--dim", "sequence=1024"]
        cost, (peak, printed) = method.timed(lambda: peak_bytes(command))
        TESTED.check_json(printed)
        peaks.append(peak)
        return cost

    def peer(_: int) -> float:
        inputs = peers.tokens(50_257, 1024)
        return method.timed(lambda: peers.compare_in_polygraphy(a, b, inputs, folder, 1))[0]

    mine, theirs = method.medians(ours, peer, repeats=1, warm_up=False)
    work = f"{_pair_title('gpt2.fused')} at 1,024 tokens"
    return [
        Result(f"{work}, one core", mine, "Polygraphy", theirs, 2),
        Result(f"Peak memory, {work}", max(peaks), "the limit", _TWO_GB, 1, in_bytes=True),
    ]


def billion(method: Method, _: Path) -> list[Result]:
    forms = large.paths()
    keep_to_one_core()
    # GroupQueryAttention reads left padding otherwise, and has tables of a fixed length.
    flags = ["--dim", f"batch=1,past+seq=1:{large.POSITIONS}", "--range", "attention_mask=1:1"]

    def ours(b: Path, answer: Answer) -> Side:
        command: Command = [script("irtest"), "diff", forms.plain, b, "--json", *flags]
        return _answering(with_data_limit(command, _TWO_GB), answer, method)

    def peer(_: int) -> float:
        return sum(method.timed(partial(peers.load_and_run, form))[0] for form in forms[:2])

    located = Answer("different", "witness", {large.FAULTY_LAYER})
    sides = peer, ours(forms.fused, TESTED), ours(forms.faulty, located)
    theirs, *costs = method.medians(*sides, repeats=1, warm_up=False)
    return [
        Result(f"1.1 billion weights in 2 GB, {work}, one core", cost, "onnxruntime", theirs, 5)
        for work, cost in zip(("fused", "with a fault"), costs, strict=True)
    ]


def growth(
    what: str,
    build: Callable[[int, bool], ModelProto],
    size: int,
    answer: Answer,
    method: Method,
    _: Path,
) -> list[Result]:
    def side(count: int) -> Side:
        return lambda _: _diff_here(build(count, False), build(count, True), answer, method)

    # A small graph warms up all that a large one does.
    side(10)(0)
    long, short = method.medians(side(size), side(size // 10), repeats=3, warm_up=False)
    work = f"{what.format(size)}: `{answer.evidence}`"
    return [Result(work, long, f"ours on {size // 10:,}", short, 13)]


def faults(originals: tuple[str, ...], method: Method, folder: Path) -> list[Result]:
    results = []
    for original in originals:
        names = [name for name, fault in models.FAULTS.items() if fault.original == original]
        sides = [
            _diff_process(
                original, name, Answer("different", "witness", models.culprits(name)), method
            )
            for name in names
        ]
        # With no warm-up, the first round reads the files and the median drops it.
        costs = method.medians(*sides, repeats=3, warm_up=False)
        peer = _reduce(_REDUCED[original], method, folder) if original in _REDUCED else None
        for name, cost in zip(names, costs, strict=True):
            work = f"Fault in {_TITLES[original]}: `{name.removeprefix('fault.')}`"
            results.append(Result(work, cost, "`debug reduce`", peer, peer and 0.2))
    return results


def generated(name: str, target: float, method: Method, _: Path) -> list[Result]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(models.path(name), options, ["CPUExecutionProvider"])
    compiled = irtest.compile(models.path(name))
    inputs = partial(peers.INPUTS[name].arrays, 1)
    outputs: dict[int, Array] = {}

    def ours(seed: int) -> float:
        feed = inputs(seed)
        cost, (outputs[seed],) = method.timed(lambda: compiled(**feed))
        return cost

    def peer(seed: int) -> float:
        feed = inputs(seed)
        cost, (expected,) = method.timed(lambda: session.run(None, feed))
        peers.require_close(outputs.pop(seed), expected)
        return cost

    # The limit reaches only the libraries that are loaded by then.
    compiled(**inputs(0))
    with threadpool_limits(1):
        mine, theirs = method.medians(ours, peer, repeats=15)
    return [Result(f"Generated NumPy, {_TITLES[name]}", mine, "onnxruntime", theirs, target)]


def help_text(method: Method, _: Path) -> list[Result]:
    def side(*command: str | Path) -> Side:
        return lambda _: method.timed(lambda: run(command))[0]

    sides = side(script("irtest"), "--help"), side(sys.executable, "-c", "import numpy")
    mine, theirs = method.medians(*sides, repeats=15)
    return [Result("`irtest --help`", mine, "`import numpy`", theirs, 1.5)]


def memory(method: Method, _: Path) -> list[Result]:
    def result(name: str, answer: Answer) -> Result:
        def ours(_: int) -> float:
            peak, printed = peak_bytes(_diff_command("distilgpt2", name))
            answer.check_json(printed)
            return peak

        (peak,) = method.medians(ours, repeats=1, warm_up=False)
        size = sum(models.path(model).stat().st_size for model in ("distilgpt2", name))
        work = f"Peak memory, {_pair_title(name)}"
        return Result(work, peak, "both files", size, 2.5, in_bytes=True)

    return [result("distilgpt2.ort_extended", TESTED), result("distilgpt2.onnxslim", PROVED)]


def _diff_here(a: ModelProto, b: ModelProto, answer: Answer, method: Method) -> float:
    forget()
    cost, report = method.timed(lambda: irtest.diff(a, b))
    answer.check(report.verdict, report.evidence)
    return cost


def _diff_process(a: str, b: str, answer: Answer, method: Method) -> Side:
    return _answering(_diff_command(a, b), answer, method)


def _answering(command: Command, answer: Answer, method: Method) -> Side:
    def side(_: int) -> float:
        cost, result = method.timed(lambda: run(command, code=answer.exit_code))
        answer.check_json(result.stdout)
        return cost

    return side


def _diff_command(a: str, b: str) -> Command:
    inputs = ["--inputs", str(models.piper_inputs())] if a == "piper" else []
    return [script("irtest"), "diff", models.path(a), models.path(b), "--json", *inputs]


def _reduce(fault: str, method: Method, folder: Path) -> float:
    reduction = peers.Reduction(fault, folder)
    reduction.prepare()
    cost, _ = method.timed(reduction.reduce)
    reduction.check()
    return cost


def _pair_title(name: str) -> str:
    original, _, optimiser = name.partition(".")
    return f"{_TITLES[original]} against {_TITLES.get(optimiser, optimiser)}"


ROWS: dict[str, Row] = {
    "unit-proved": partial(unit_test, graphs.respelled, PROVED, 1 / 100),
    "unit-tested": partial(unit_test, graphs.folded, TESTED, 1 / 10),
    "diff-minilm": partial(optimised, "minilm.onnxslim", PROVED, 0.5),
    "diff-resnet50": partial(optimised, "resnet50.onnxscript", TESTED, 1),
    "diff-distilgpt2": partial(optimised, "distilgpt2.ort_extended", TESTED, 0.5),
    "faults-minilm": partial(faults, ("minilm",)),
    "faults-resnet50": partial(faults, ("resnet50",)),
    "faults-others": partial(faults, ("distilgpt2", "piper")),
    "numpy-minilm": partial(generated, "minilm", 2),
    "numpy-resnet50": partial(generated, "resnet50", 2.5),
    **{
        f"heavy-{name}": partial(heavy, name)
        for name in ("vit", "dinov2", "whisper_encoder", "bert")
    },
    "long-sequence": long_sequence,
    "billion": billion,
    "chain": partial(growth, "Chain of {:,} nodes", graphs.chain, 100_000, PROVED),
    "symbols": partial(growth, "{:,} size symbols", graphs.many_symbols, 100, TESTED),
    "converging": partial(growth, "{:,} nodes that converge", graphs.converging, 2000, TESTED),
    "swapped": partial(growth, "{:,} inputs, two swapped", graphs.many_inputs, 1000, _WITNESS),
    "help": help_text,
    "memory": memory,
}
