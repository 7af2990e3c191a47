"""Score irtest on seeded faults and legal rewrites, beside a plain allclose check.

Exits 1 on a miss, a false alarm or a crash, if under 97% of the faults that change an output are
caught, or if over 1% of the legal rewrites are undecided.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rich.console import Console
from rich.progress import track

import irtest
from benchmarks.mutation import cases, score
from benchmarks.mutation.faults import FAULTS
from benchmarks.mutation.rewrites import REWRITES
from benchmarks.mutation.summary import problem_line, summary


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if min(args.cases, args.embedded, args.seed) < 0:
        parser.error("--cases, --embedded and --seed must not be negative")
    if args.cases + args.embedded < 1 or args.jobs < 1:
        parser.error("--jobs, and one of --cases and --embedded, must be positive")
    if args.only:
        try:
            case = cases.build(args.only)
        except ValueError as error:
            parser.error(str(error))
        return _run_one(case, args.save)
    ids = _ids(args.cases, args.seed, args.kind)
    ids += [pair + cases.EMBEDDED for pair in _ids(args.embedded, args.seed, args.kind)]
    return _run_all(ids, args.jobs, args.save)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    add = parser.add_argument
    add("--cases", type=int, default=600, metavar="N", help="run N faults and N legal rewrites")
    add(
        "--embedded",
        type=int,
        default=0,
        metavar="N",
        help="also run N faults and N legal rewrites inside graphs of real size",
    )
    add("--seed", type=int, default=0, metavar="S")
    kinds = sorted({rule.kind for rule in cases.RULES.values()})
    add("--kind", nargs="+", choices=kinds, default=kinds, help="use only rules of these kinds")
    add("--jobs", type=int, default=1, metavar="N", help="run in N processes")
    add("--only", metavar="CASE", help="run the case with this id, and show irtest's report")
    add(
        "--save",
        type=Path,
        metavar="DIR",
        help="write a.onnx and b.onnx: to DIR with --only, else to DIR/CASE for each listed case",
    )
    return parser


def _ids(count: int, seed: int, kinds: list[str]) -> list[str]:
    groups = (
        [rule for rule in rules.values() if rule.kind in kinds] for rules in (FAULTS, REWRITES)
    )
    return [case_id for rules in groups for case_id in cases.case_ids(rules, count, seed)]


def _run_one(case: cases.Case, folder: Path | None) -> int:
    if folder:
        case.save(folder)
    outcome = score.judge(case, irtest.diff)
    print(f"family    {case.family}")
    print(f"rewrites  {', '.join(case.rewrites) or 'none'}")
    if case.is_fault:
        print(f"fault at  {', '.join(case.culprits)}")
        print(f"changes an output: {'yes' if outcome.changes_output else 'not seen'}")
    print(f"\n{outcome.report}\n\n{outcome.problem or 'as expected'}")
    return 0 if score.meets_target([outcome]) else 1


def _run_all(ids: list[str], jobs: int, folder: Path | None) -> int:
    console = Console(stderr=True)
    quiet = not console.is_terminal
    outcomes = []
    judged = _outcomes(ids, jobs)
    for outcome in track(judged, "cases", len(ids), console=console, transient=True, disable=quiet):
        outcomes.append(outcome)
        if outcome.problem:
            console.out(problem_line(outcome), highlight=False)
            if folder:
                cases.build(outcome.id).save(folder / outcome.id)
    print(*summary(outcomes), sep="\n")
    return 0 if score.meets_target(outcomes) else 1


def _outcomes(ids: list[str], jobs: int) -> Iterator[score.Outcome]:
    if jobs == 1:
        yield from map(score.run, ids)
        return
    # A forked copy of onnxruntime can hang on the locks of its parent's threads.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(score.run, ids)


if __name__ == "__main__":
    sys.exit(main())
