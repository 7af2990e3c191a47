"""Judges what a pass has returned."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from attrs import evolve

from irtest.base.errors import InvalidModel
from irtest.codegen import compile
from irtest.compare import Report, ordinary_inputs
from irtest.comparison import diff
from irtest.frontends import load
from irtest.fuzz.answers import Executable
from irtest.fuzz.confirming import runs_in_onnxruntime
from irtest.fuzz.models import packed, trivial
from irtest.fuzz.outcomes import DROPPED_INPUTS, NARROWED_INPUTS, Failure, PassOutcome
from irtest.fuzz.running.onnx_fingerprint import wiring
from irtest.ir import Error, Module, TypeMismatch, types, verify
from irtest.ir.dtypes import Array, holds_floats
from irtest.ir.signatures import output_names
from irtest.passes import state
from irtest.passes.manager import differs
from irtest.passes.rebuild import map_functions
from irtest.testing.model_adapters import adapter_of

_EDGES = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-9, 3.0, 1e4, -1e4)


def judge(a: Any, b: Any, witness: dict[str, Array] | None = None) -> PassOutcome:
    """`witness` is tried first: an input that showed the fault before."""
    if isinstance(b, Executable):
        return _judge_executable(a, b, witness)
    if not isinstance(b, type(a)):
        found = "None" if b is None else f"a value of type {type(b).__name__}"
        summary = f"returned {found}, and not a {type(a).__name__}"
        return failed(Failure("invalid", summary, site=f"returned {type(b).__name__}"))
    if not isinstance(a, Module) and a == b:
        return PassOutcome("passed")
    flaw = adapter_of(a).flaw(b, a)
    # onnxruntime has ops of its own in ONNX's domain.
    if flaw and not ("No Op registered" in str(flaw) and runs_in_onnxruntime(a, b)):
        return _invalid(b, flaw)
    if isinstance(a, Module):
        changed = differs(a, b) or _names(a) != _names(b)
        return _compared(a, b, b, witness, fired=True) if changed else PassOutcome("passed")
    in_a = load(a)
    try:
        in_b = load(b)
    except Error as error:
        # The gap may be our frontend's. Where onnxruntime cannot tell, only what is invalid counts.
        runs = runs_in_onnxruntime(a, b)
        if runs is False or (runs is None and isinstance(error, InvalidModel | TypeMismatch)):
            return _invalid(b, error)
        raise
    return _compared(in_a, in_b, b, witness, fired=wiring(a) != wiring(b))


def failed(failure: Failure) -> PassOutcome:
    return PassOutcome("failed", failure.result is not None, failure.summary, failure)


def _names(module: Module) -> list[object]:
    """Callers go by these names, so swapping two changes the meaning."""
    return [(f.name, [param.name for param in f.params], f.outputs) for f in module.public]


def _invalid(b: Any, error: Exception, listing: str = "") -> PassOutcome:
    result = None
    with suppress(Exception):
        result = packed(b)
    first = str(error).strip().partition("\n")[0]
    details = f"{error}\n\n{listing}".rstrip()
    failure = Failure("invalid", f"returned an invalid model: {first}", details, result=result)
    return evolve(failed(failure), fired=True)


def _report(a: Module, b: Any, witness: dict[str, Array] | None, **options: Any) -> Report:
    if witness is not None:
        with suppress(Error):
            if (report := diff(a, b, inputs=witness, **options)).verdict == "different":
                return report
    return diff(a, b, **options)


def _compared(
    a: Module, b: Any, result: Any, witness: dict[str, Array] | None, fired: bool, **options: Any
) -> PassOutcome:
    report = _report(a, b, witness, **options)
    if report.verdict == "equivalent":
        return PassOutcome("passed", fired or report.evidence == "tested", str(report.evidence))
    if report.verdict == "inconclusive":
        return PassOutcome("inconclusive", True, report.reason)
    summary, spot = report.reason, None
    if report.gaps:
        gap = report.gaps[0]
        summary = f"output {gap.output}: {gap.detail}"
        if gap.index is not None and gap.a is not None and gap.b is not None:
            spot = gap.output, tuple(gap.index), abs(gap.a - gap.b)
    site = _interface_flaw(a, b, report)
    return failed(
        Failure("different", summary, str(report), site, report.witness, spot, packed(result))
    )


def _interface_flaw(a: Module, b: Any, report: Report) -> str:
    """An optimiser that drops inputs, or declares fewer shapes for them, does so for any ops."""
    if report.evidence != "interface":
        return ""
    if _input_count(b) < _input_count(a):
        return DROPPED_INPUTS
    return NARROWED_INPUTS if report.accept else ""


def _input_count(model: Any) -> float:
    return sum(len(f.params) for f in model.public) if isinstance(model, Module) else math.inf


def _judge_executable(a: Any, b: Executable, witness: dict[str, Array] | None) -> PassOutcome:
    module = load(a)
    if b.exported is not None:
        adapter = adapter_of(b.exported)
        if flaw := adapter.flaw(b.exported, trivial("onnx")):
            return _invalid(b.exported, flaw, b.listing())
        # A gap in our frontend is raised here, where it is not taken for a failure of b.
        load(b.exported)
    outcome = _compared(module, b.run, None, witness, fired=True, dims=b.dims)
    if (failure := outcome.failure) is None:
        return outcome
    if failure.witness is not None and (excuse := b.excuse(failure.witness)):
        return PassOutcome("inconclusive", True, excuse)
    recorded = None
    with suppress(Exception):
        outputs = b.run(*(failure.witness or {}).values())
        recorded = packed(dict(zip(output_names(module.main), outputs, strict=True)))
    details = f"{failure.details}\n\n{b.listing()}".rstrip()
    return evolve(outcome, failure=evolve(failure, result=recorded, details=details))


def check_proof(a: Module, b: Module) -> Failure | None:
    """Run both as they are written. A proof says that they give the same bits.

    Proofs use the rules of our own passes, so `diff` alone would approve of any fault in those.
    """
    verify(b)
    fed, written, result = state.defaults(a.main), state.writes(a.main), b
    if state.has_state(a.main) and fed.keys() == state.defaults(b.main).keys():
        a, b = (_opened(module, fed, written) for module in (a, b))
    run_a, run_b = compile(a), compile(b)
    for inputs in _probes(a):
        try:
            expected = run_a(*inputs.values())
        except Error:
            continue
        try:
            pairs = zip(output_names(a.main), expected, run_b(*inputs.values()), strict=True)
            wrong = next((f"output {n} differs" for n, p, q in pairs if not _same_bits(p, q)), "")
        except Error as error:
            wrong = f"b fails: {error}"
        if wrong:
            summary = f"proved equivalent, but run as written, {wrong}"
            return Failure("different", summary, summary, witness=inputs, result=packed(result))
    return None


def _opened(module: Module, fed: Collection[str], written: Collection[str]) -> Module:
    main = module.main
    return map_functions(module, lambda f: state.explicit(f, fed, written) if f is main else f)


def _probes(module: Module) -> Iterator[dict[str, Array]]:
    rng = np.random.default_rng(0)
    symbols = types.symbol_sites(param.type for param in module.main.params)
    for sizes in [None, dict.fromkeys(symbols, 1)] if symbols else [None]:
        try:
            inputs = ordinary_inputs(module, sizes)
        except Error:
            continue
        yield inputs
        for scale in (1, math.pi, 300):
            with np.errstate(all="ignore"):
                edgy = {name: _at_edges(array, scale, rng) for name, array in inputs.items()}
            yield edgy


def _at_edges(array: Array, scale: float, rng: np.random.Generator) -> Array:
    values = rng.choice(_EDGES, array.shape) * scale
    if holds_floats(array.dtype):
        return np.asarray(np.clip(values, -6e4, 6e4)).astype(array.dtype)
    return np.asarray(values).astype(np.int64).astype(array.dtype) if scale > 1 else array


def _same_bits(a: Array, b: Array) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if not holds_floats(a.dtype):
        return bool(np.array_equal(a, b))
    finite = np.isfinite(a)
    return a[finite].tobytes() == b[finite].tobytes()
