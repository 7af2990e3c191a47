"""`precision(a, b)`: ranks the lossy sites of `b` by the harm that each does alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from attrs import evolve

from irtest.base.errors import Error, RunError
from irtest.base.wording import counted, listed
from irtest.compare.problem import Problem
from irtest.compare.rounding.distances import finite_share, first_mismatch
from irtest.compare.rounding.runs import Trial
from irtest.compare.rounding.tolerance import Measures
from irtest.ir import walk
from irtest.ir.op import Value
from irtest.ir.signatures import entry
from irtest.lossy import samples
from irtest.lossy.harm.leaving_out import without
from irtest.lossy.harm.losses import Losses
from irtest.lossy.harm.overflows import overflows_of
from irtest.lossy.harm.pairing import Pairing
from irtest.lossy.harm.sites import Sites
from irtest.lossy.judging import check_signal, holds, measure_text
from irtest.lossy.onnx_source import OnnxSource, name_of
from irtest.lossy.program import Program
from irtest.lossy.ranking import Noise, Ranking, Site, decibels, some_of
from irtest.lossy.report import Gain, Harm, PrecisionReport

_LEFT_OUT = 3
# Errors add up or cancel, but hardly by this much.
_UNEXPLAINED_DB, _EXACT_DB = 10.0, 90.0

Outputs = Mapping[Trial, Sequence[Value]]


def harm_report(problem: Problem, source: OnnxSource | None, has_measure: bool) -> PrecisionReport:
    if problem.a_alone and len(problem.a_alone.samples) > len(problem.samples):
        raise Error("b does not take the sizes of all the given inputs; `irtest diff` says which")
    ordinary = samples.samples_of(problem)
    trials = samples.completed(problem, ordinary)
    a, b = (Program.of(entry(side)) for side in (problem.matching.a, problem.matching.b))
    measures = Measures(problem.options, problem.signature.decoder is not None)
    lossy = dict(_outputs(problem, b, trials, "b"))
    problem.options.report_progress("pairing the layers", 0, 0)
    sites = Sites(a, b, Pairing(a, b, trials[0]).pair())
    losses = Losses(sites)
    ranking = Ranking(sites.a, sites.in_order(), losses, problem.options)
    harms, exact = ranking.of(trials), ranking.references
    for number, trial in enumerate(trials, 1):
        if not any(finite_share(value, False) for value in exact[trial]):
            raise Error(f"a gives nothing but NaN and infinities on input {number}")
        if mismatch := first_mismatch(exact[trial], lossy[trial], any_float=True):
            name = problem.matching.outputs[mismatch.output]
            raise Error(f"b is no lossy form of a: at the output {name}, {mismatch.message}")
    check_signal([*exact.values(), *lossy.values()])
    # All trials are measured, also after one has failed.
    within = [holds(problem, trial, exact[trial], lossy[trial], measures) for trial in trials]
    findings, whole = overflows_of(b, exact), _noise(exact, lossy, trials)
    overflow = next((finding.name for finding in findings if not finding.harmless), None)
    is_finite = all(drift.max_error < float("inf") for drift in measures.drifts.values())
    reason = (
        f"b has an SQNR of {decibels(whole):.1f} dB" if is_finite else "b is not finite where a is"
    )
    if has_measure:
        reason += f", and {'reaches' if all(within) else 'misses'} {measure_text(problem)}"
    return PrecisionReport(
        passed=is_finite and overflow is None and (all(within) or not has_measure),
        reason=f"{reason}; overflow at {overflow}" if overflow else reason,
        ranking=[_with_nodes(harm, source) for harm in harms.values()],
        findings=findings,
        outputs=list(measures.drifts.values()),
        trust=samples.trust_in(ordinary),
        gains=list(_gains(problem, sites, list(harms)[:_LEFT_OUT], exact, lossy)),
        ranges=[losses.ranges[site] for site in sites.in_order() if site in losses.ranges],
        notes=list(_notes(sites, harms, decibels(whole))),
    )


def _outputs(
    problem: Problem, program: Program, trials: Sequence[Trial], side: str
) -> Iterator[tuple[Trial, Sequence[Value]]]:
    for done, trial in enumerate(trials):
        problem.options.report_progress(f"running {side}", done, len(trials))
        try:
            yield trial, program.outputs_on(trial)
        except RunError as error:
            raise Error(f"{side} fails on input {done + 1}: {error}") from None


def _noise(exact: Outputs, lossy: Outputs, trials: Sequence[Trial]) -> float:
    noise = Noise()
    for trial in trials:
        noise.add(exact[trial], lossy[trial])
    return noise.share


def _gains(
    problem: Problem, sites: Sites, worst: list[Site], exact: Outputs, lossy: Outputs
) -> Iterator[Gain]:
    """On the samples where `b` fares worst."""
    trials = some_of(sorted(exact, key=lambda trial: -_noise(exact, lossy, [trial])))
    before = decibels(_noise(exact, lossy, trials))
    for count in range(1, len(worst) + 1):
        problem.options.report_progress("leaving out the worst", count - 1, len(worst))
        mended = {trial: without(sites, worst[:count], trial) for trial in trials}
        after = decibels(_noise(exact, mended, trials))
        yield Gain([site.names[0] for site in worst[:count]], after, after - before, len(trials))


def _with_nodes(harm: Harm, source: OnnxSource | None) -> Harm:
    """The nodes of `a` that give its values, as a quantiser's `nodes_to_exclude` takes them."""
    producers = source.producers if source else {}
    nodes = (producers[name] for name in harm.names if name in producers)
    return evolve(
        harm, nodes=list(dict.fromkeys(name_of(x) for x in nodes if x.op_type != "Constant"))
    )


def _notes(sites: Sites, harms: Mapping[Site, Harm], sqnr: float) -> Iterator[str]:
    coarse = []
    for in_b, site in sites.regions.items():
        region = sites.sides(in_b)[0] if site in harms else []
        count = sum(sites.a.has_products(binding.var) for binding in region)
        if count > 1 or any(walk.bodies_of(binding.value) for binding in region):
            coarse.append(site.names[0])
    if coarse:
        what = "each span several layers, a branch or a loop, which could not be told apart"
        yield f"{counted(len(coarse), 'site')} ({listed(coarse, 3)}) {what}"
    together = decibels(sum(10 ** (-harm.sqnr / 10) for harm in harms.values()))
    if abs(sqnr - together) > _UNEXPLAINED_DB and -_EXACT_DB < min(sqnr, together) < _EXACT_DB:
        yield f"the sites add up to {together:.1f} dB, unlike b: they do not act alone"
