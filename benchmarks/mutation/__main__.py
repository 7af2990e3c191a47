"""Score irtest on seeded faults and legal rewrites, beside a plain allclose check.

Exits 1 if under 98% of the faults that change an output are caught, or on a false alarm or crash.
"""

import argparse
import sys
from pathlib import Path

from rich.console import Console
from rich.progress import track

import irtest
from benchmarks.mutation import cases, score
from benchmarks.mutation.faults import FAULTS
from benchmarks.mutation.rewrites import REWRITES


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if args.cases < 1 or args.seed < 0:
        parser.error("--cases must be positive and --seed must not be negative")
    if args.only:
        try:
            case = cases.build(args.only)
        except ValueError as error:
            parser.error(str(error))
        return _run_one(case, args.save)
    return _run_all(args.cases, args.seed, args.save)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    add = parser.add_argument
    add("--cases", type=int, default=600, metavar="N", help="run N faults and N legal rewrites")
    add("--seed", type=int, default=0, metavar="S")
    add("--only", metavar="CASE", help="run the case with this id, and show irtest's report")
    add(
        "--save",
        type=Path,
        metavar="DIR",
        help="write a.onnx and b.onnx: to DIR with --only, else to DIR/CASE for each listed case",
    )
    return parser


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


def _run_all(count: int, seed: int, folder: Path | None) -> int:
    ids = cases.case_ids(FAULTS, count, seed) + cases.case_ids(REWRITES, count, seed)
    console = Console(stderr=True)
    progress = track(ids, "cases", console=console, transient=True, disable=not console.is_terminal)
    outcomes = [score.judge(cases.build(case_id), irtest.diff) for case_id in progress]
    print(*score.summary(outcomes), sep="\n")
    for outcome in outcomes:
        if folder and outcome.problem:
            outcome.case.save(folder / outcome.case.id)
    return 0 if score.meets_target(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
