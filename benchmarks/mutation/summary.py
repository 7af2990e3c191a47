"""The outcomes of a run as text: a table for each mode, then the cases that went wrong."""

from collections.abc import Iterator, Sequence

from benchmarks.mutation.score import Outcome

_VERDICTS = ("different", "inconclusive", "equivalent", "crash")


def summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for mode in dict.fromkeys(outcome.mode for outcome in outcomes):
        yield from _table(mode, [outcome for outcome in outcomes if outcome.mode == mode])
        yield ""
    yield from sorted(problem_line(outcome) for outcome in outcomes if outcome.problem)


def problem_line(outcome: Outcome) -> str:
    silent = ", no output seen to change" if outcome.is_fault and not outcome.changes_output else ""
    return f"{outcome.problem:<21}{outcome.id}  ({outcome.family}{silent})"


def _table(mode: str, outcomes: Sequence[Outcome]) -> Iterator[str]:
    changing = [outcome for outcome in outcomes if outcome.changes_output]
    silent = [outcome for outcome in outcomes if outcome.is_fault and not outcome.changes_output]
    legal = [outcome for outcome in outcomes if not outcome.is_fault]
    yield _line(mode, "cases", *_VERDICTS, "located", "allclose fails")
    yield from _rows("faults that change an output", changing)
    yield _row("other faults", silent)
    yield from _rows("legal rewrites", legal)
    slowest = max(outcomes, key=lambda outcome: outcome.seconds)
    total = sum(outcome.seconds for outcome in outcomes)
    yield f"irtest took {total:.0f} s, and at most {slowest.seconds:.1f} s ({slowest.id})"


def _rows(label: str, outcomes: Sequence[Outcome]) -> Iterator[str]:
    yield _row(label, outcomes)
    for kind in sorted({outcome.kind for outcome in outcomes}):
        yield _row(f"  {kind}", [outcome for outcome in outcomes if outcome.kind == kind])


def _row(label: str, outcomes: Sequence[Outcome]) -> str:
    return _line(
        label,
        str(len(outcomes)),
        *(_share([outcome.verdict == verdict for outcome in outcomes]) for verdict in _VERDICTS),
        _share([outcome.located for outcome in outcomes]),
        _share([outcome.plain_alarm for outcome in outcomes]),
    )


def _line(label: str, count: str, *cells: str) -> str:
    return f"{label:<28}{count:>6}" + "".join(f"{cell:>15}" for cell in cells)


def _share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} {sum(flags) / len(flags):6.1%}" if any(flags) else "-"
