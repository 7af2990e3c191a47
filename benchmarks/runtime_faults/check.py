"""The check that `polygraphy debug reduce` runs at each step: MODEL VALUES.npz FAULT."""

import sys

import numpy as np
import onnx

from benchmarks.runtime_faults.mock_runtime import runner


def main(path: str, values: str, fault: str) -> int:
    model, known = onnx.load(path), np.load(values)
    if not all(item.name in known for item in model.graph.input):
        # A cut through a sequence cannot be fed, and so shows nothing.
        return 0
    feed = {item.name: known[item.name] for item in model.graph.input}
    pairs = zip(runner(model, fault)(feed), runner(model)(feed), strict=True)
    return int(not all(np.array_equal(p, q, equal_nan=p.dtype.kind == "f") for p, q in pairs))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
