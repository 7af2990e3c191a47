"""Count the seeds that the generator needs to expose each faulty pass, with no feedback.

Exits 1 if a faulty pass is never exposed, or a correct one is accused.
"""

import argparse
import sys
from collections.abc import Iterable
from typing import Any

from attrs import define, field

import irtest
from benchmarks.faulty_passes import CORRECT, FAULTY, RELEASED, Subject
from irtest.fuzz.generator import generate


@define
class Tally:
    fired: int = 0
    exposing: list[int] = field(factory=list)
    """The seeds on which `diff` said `different`, or the result was malformed."""


def _differs(a: Any, b: Any) -> bool:
    try:
        loaded = irtest.load(b)
    except irtest.Error:
        return True
    return irtest.diff(a, loaded).verdict == "different"


def tallies(subjects: dict[str, Subject], seeds: Iterable[int], enough: int) -> dict[str, Tally]:
    """Each pass meets the graph of each seed, until it has been exposed `enough` times."""
    found = {name: Tally() for name in subjects}
    for seed in seeds:
        open_ = {name: s for name, s in subjects.items() if len(found[name].exposing) < enough}
        models = {f: generate(seed, format=f).model for f in {s.format for s in open_.values()}}
        for name, subject in open_.items():
            a = models[subject.format]
            b = subject.transform(a)
            if b != a:
                found[name].fired += 1
                if _differs(a, b):
                    found[name].exposing.append(seed)
    return found


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.faulty_passes", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these passes")
    parser.add_argument("--seeds", type=int, default=3000, metavar="N")
    parser.add_argument("--enough", type=int, default=5, metavar="K", help="stop at K exposures")
    args = parser.parse_args()
    subjects = {**FAULTY, **RELEASED, **CORRECT}
    if unknown := set(args.names) - set(subjects):
        parser.error(f"unknown pass {min(unknown)}; there are {', '.join(subjects)}")
    found = tallies(
        {n: subjects[n] for n in args.names or subjects}, range(args.seeds), args.enough
    )
    print(f"{'pass':38} format  fired  different  first seed  seeds for each")
    for name, tally in found.items():
        count = len(tally.exposing)
        spent = tally.exposing[-1] + 1 if count == args.enough else args.seeds
        rate = f"{tally.exposing[0]:11} {spent // count:15}" if count else ""
        print(f"{name:38} {subjects[name].format:6} {tally.fired:6} {count:10} {rate}")
    return int(any(bool(tally.exposing) == (name in CORRECT) for name, tally in found.items()))


if __name__ == "__main__":
    sys.exit(main())
