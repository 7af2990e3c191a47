"""Measures the fuzzer: `python -m benchmarks.fuzzing rate | faulty | correct | own`."""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.faulty_passes import CORRECT, FAULTY
from irtest.fuzz import fuzz
from irtest.fuzz.adapters import OURS
from irtest.fuzz.campaign.summary import Summary
from irtest.passes import BUILT_IN

WANTED_RATE, MOST_FINDINGS, MOST_OPS = 50, 5, 4

# These passes find nothing to do unless another has gone before.
_PIPELINES = ("fuse,inline_functions", "to_dataflow,from_dataflow", "fuse,to_dataflow,canonicalize")


def trivial(model: Any) -> Any:
    return model


def _campaign(target: str, format: str, options: argparse.Namespace) -> tuple[Summary, float]:
    """The summary, and the CPU seconds of all processes, start-up included."""
    before = sum(os.times()[:4])
    with TemporaryDirectory() as scratch:
        out = Path(options.out or scratch, f"{target.rpartition(':')[2]}-{format}")
        limits = {key: getattr(options, key) for key in ("cases", "seconds", "seed", "jobs")}
        summary = fuzz(target, out, format=format, **limits)
    return summary, sum(os.times()[:4]) - before


def rate(options: argparse.Namespace) -> bool:
    options.cases = options.cases or (None if options.seconds else 2000)
    met = True
    for format in ("ir", "onnx"):
        summary, cpu = _campaign("benchmarks.fuzzing:trivial", format, options)
        per_core = summary.cases / cpu
        print(
            f"{format:<5} {summary.cases:,} cases, {per_core:.0f} a second of CPU time (target "
            f"{WANTED_RATE}); {summary.cases / summary.seconds:.0f} a second on {options.jobs} jobs"
        )
        met &= per_core >= WANTED_RATE and summary.statuses["passed"] == summary.cases
    return met


def _table(targets: dict[str, tuple[str, str]], options: argparse.Namespace, faulty: bool) -> bool:
    chosen = [name for name in targets if not options.only or name in options.only]
    print(f"{'pass':<38} cases  fired failed unjudged  first findings smallest  CPU s")
    met = 0
    for name in chosen:
        summary, cpu = _campaign(*targets[name], options)
        sizes = [len(finding.record.ops) for finding in summary.findings]
        good = 0 < len(sizes) <= MOST_FINDINGS and min(sizes) <= MOST_OPS if faulty else not sizes
        first = "-" if summary.seconds_to_first is None else f"{summary.seconds_to_first:.1f} s"
        failed = summary.statuses["failed"]
        unjudged = summary.cases - failed - summary.statuses["passed"]
        print(
            f"{name:<38}{summary.cases:>6}{summary.fired:>7}{failed:>7}{unjudged:>9}{first:>7}"
            f"{len(sizes):>9}{min(sizes, default='-'):>9}{cpu:>7.1f}{'' if good else '  MISSED'}",
            flush=True,
        )
        met += good
    print(f"{met} of {len(chosen)} as wanted")
    return 0 < met == len(chosen)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["rate", "faulty", "correct", "own"])
    parser.add_argument("--only", nargs="+", metavar="PASS")
    parser.add_argument("--seconds", type=float, help="for each campaign (default 60)")
    parser.add_argument("--cases", type=int, help="for each campaign")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", help="keep the findings in this folder")
    options = parser.parse_args()
    if options.what == "rate":
        return int(not rate(options))
    if options.what == "own":
        targets = {name: (name, "ir") for name in (*BUILT_IN, *_PIPELINES, *OURS)}
    else:
        subjects = FAULTY if options.what == "faulty" else CORRECT
        targets = {name: (item.target, item.format) for name, item in subjects.items()}
    return int(not _table(targets, options, options.what == "faulty"))


if __name__ == "__main__":
    sys.exit(main())
