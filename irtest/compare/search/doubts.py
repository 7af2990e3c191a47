"""Why a search without a witness has not earned `equivalent`, and which flag would help."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from irtest.base.deadline import OutOfTime
from irtest.base.errors import CannotRun, Error, LimitExceeded
from irtest.base.wording import counted, listed
from irtest.compare.problem import Problem
from irtest.compare.report import Coverage, OpenObligation
from irtest.compare.search.exploration import Tally
from irtest.compare.search.localise import site_of
from irtest.compare.search.partition import Suspect, name_of_value
from irtest.ir import Atom, Binding, limits, types, walk
from irtest.ir.dtypes import ANY, Array, to_numpy
from irtest.ir.inference import KERNEL_FAILURES

_SHOWN = 2
_LOOSE = "rounding could move the values so far that a fault would pass"
_BY_TOLERANCE = "--rtol, --atol or --min-cosine"


def about_trials(problem: Problem, tally: Tally) -> str | None:
    """What the whole-graph trials lack; `None` if they lack nothing."""
    blocked = next((outcome.reason for outcome in tally.blocked.values()), "")
    missing = (
        listed(found) if blocked and (found := _unrunnable(problem.graph.bindings.values())) else ""
    )
    smaller = "--inputs, --range or --dim can keep them smaller"
    if not tally.valid and blocked:
        if missing:
            return f"nothing can run {missing}, and the graphs differ ({blocked})"
        return f"no trial could be run: {blocked}; --inputs or --dim can make them smaller"
    if not tally.valid:
        cause = tally.refusal.reason if tally.refusal else "no sizes satisfy its shapes"
        if problem.samples:
            return f"a does not accept the given inputs: {cause}; check --inputs"
        if not problem.generates:
            return "no trial was made; raise --trials or give --inputs"
        return f"no valid input was found ({cause}); try --inputs, --range or --dim"
    if missing:
        return f"some trials reach {missing}, which nothing can run"
    if blank := [name for at, name in enumerate(problem.outputs) if at not in tally.finite]:
        return f"a never gave a finite {listed(blank)}; try --inputs, --range or --only"
    if "b" in tally.blocked:
        return f"b could not be run on trials that a ran: {tally.blocked['b'].reason}; {smaller}"
    if blocked and any(sample not in tally.kept for sample in problem.samples):
        return f"not every given input could be run: {blocked}"
    if blocked and 2 * tally.valid < tally.made:
        return f"only {tally.valid} of {tally.made} trials could be run: {blocked}; {smaller}"
    if problem.miter.a.effects != problem.miter.b.effects:
        return "the calls with side effects differ, and no trial can observe them"
    return None


def about_time(cause: OutOfTime | None, coverage: Coverage) -> str | None:
    if cause is None:
        return None
    done = f"{counted(coverage.valid_trials, 'trial')} and {counted(coverage.regions, 'region')}"
    return f"{cause}, with no difference confirmed in {done}; raise {cause.flag}"


def about_obligations(open_: Sequence[OpenObligation]) -> str:
    more = f" (and {len(open_) - 1} more)" if len(open_) > 1 else ""
    return f"{open_[0]}{more}"


def about_allowance(names: Sequence[str], tally: Tally) -> list[OpenObligation]:
    return [OpenObligation(listed(names, _SHOWN), _LOOSE, _BY_TOLERANCE)] if tally.is_loose else []


def about_suspects(suspects: Sequence[Suspect]) -> list[OpenObligation]:
    found = []
    for suspect in suspects:
        inner = (x.region for x in suspects if not x.region.contains(suspect.region))
        if any(map(suspect.region.contains, inner)):
            continue
        site, explored = site_of(suspect.region), suspect.found
        values = [binding.var for binding in site.b or site.a][-2 * _SHOWN :]
        names = list(dict.fromkeys(map(name_of_value, values))) or [name_of_value(site.in_b)]
        op = f"{listed(names)} in {'b' if site.b or not site.a else 'a'}"
        if explored.trial is not None:
            sizes = ", ".join(f"{name}={size}" for name, size in explored.trial.sizes.items())
            where = explored.trial.kind + (f" at {sizes}" if sizes else "")
            unreached = (
                f"the two sides differ there on {where}, but no input brought that to an output"
            )
            found.append(OpenObligation(op, unreached, "--inputs, --range or --dim"))
        elif not explored.tally.valid:
            found.append(OpenObligation(op, "no valid trial of it could be made", "--inputs"))
        else:
            found += explored.open or about_allowance([op], explored.tally)
    return list(dict.fromkeys(found))


def _unrunnable(bindings: Iterable[Binding]) -> list[str]:
    """The opaque ops that nothing can run, found by trying each on ones."""
    found: dict[str, None] = {}
    for call in {call.attrs: call for call in walk.opaque_calls(bindings)}.values():
        try:
            call.op(*map(_ones, call.operands), **call.attrs)
        except (LimitExceeded, MemoryError):
            continue
        except CannotRun:
            found[call.attrs["label"]] = None
        except (Error, *KERNEL_FAILURES):
            continue
    return list(found)


def _ones(atom: Atom) -> Array:
    type_ = types.leaves(atom.type)[0]
    shape = [dim if isinstance(dim, int) else 1 for dim in type_.shape or ()]
    limits.check_size(shape)
    return np.ones(shape, to_numpy("float32" if type_.dtype == ANY else type_.dtype))
