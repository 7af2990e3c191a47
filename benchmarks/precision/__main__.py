"""python -m benchmarks.precision [float16] [int8]"""

import sys
import tempfile
from pathlib import Path

from benchmarks.precision import float16, int8

PARTS = {"float16": float16.rows, "int8": int8.rows}


def main(names: list[str]) -> None:
    if unknown := set(names) - PARTS.keys():
        sys.exit(f"there is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    for name in names or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for what, figure in PARTS[name](Path(folder)):
                print(f"{what:<58}{figure}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
