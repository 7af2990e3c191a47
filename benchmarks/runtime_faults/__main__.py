"""`python -m benchmarks.runtime_faults`: exits 1 if a target is missed."""

import argparse
import random
import sys
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.runtime_faults import cases, mock_runtime

_MOST_NAMES, _LOCATED, _OF_THE_PEER = 8, 0.9, 0.2
_LENGTHS = (1, 1, 2, 3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runtime", nargs="*", default=["minilm", "resnet50", "distilgpt2"])
    parser.add_argument("--backend", nargs="*", default=["minilm", "resnet50"])
    parser.add_argument("--no-peer", action="store_true", help="Leave out Polygraphy.")
    given = parser.parse_args()
    rng, results = random.Random(given.seed), []
    with TemporaryDirectory() as folder:
        mock_runtime.install(Path(folder))
        sys.path.append(folder)
        for result in chain(
            *(cases.in_runtime(name, _LENGTHS, rng, not given.no_peer) for name in given.runtime),
            *(cases.in_backend(name, _LENGTHS, rng) for name in given.backend),
        ):
            results.append(result)
            print(_row(result), flush=True)
    found = sum(x.found for x in results)
    located = sum(x.located and x.names <= _MOST_NAMES for x in results)
    print(f"{found} of {len(results)} found, {located} located in at most {_MOST_NAMES} names")
    peer = sum(x.peer_seconds or 0 for x in results)
    ratio = peer and sum(x.seconds for x in results if x.peer_seconds) / peer
    if peer:
        print(f"{ratio:.2f} of the time of polygraphy debug reduce (target {_OF_THE_PEER})")
    return int(found < len(results) or located < _LOCATED * len(results) or ratio > _OF_THE_PEER)


def _row(x: cases.Result) -> str:
    outcome = f"located in {x.names}" if x.located else "found" if x.found else "MISSED"
    peer = f"peer {x.peer_seconds:5.1f} s, {x.peer_nodes} nodes" if x.peer_seconds else ""
    return f"{x.where:22}{outcome:14}{x.seconds:5.1f} s  {peer:26}{x.fault}"


if __name__ == "__main__":
    sys.exit(main())
