"""Runs `irtest diff` on three small pairs, and exits 0 if each gave the exit code it should."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

PAIRS = [
    ("proved", 0, "An optimiser tidied up a dense layer. Neither graph needs to be run."),
    ("tested", 0, "The scale of an attention layer moved, which changes only the rounding."),
    ("fault", 1, "A Relu was fused into a Clip, whose lower bound should have become 0."),
]


def main() -> int:
    surprises = 0
    for name, expected, story in PAIRS:
        arguments = ["diff", f"examples/{name}/a.onnxtxt", f"examples/{name}/b.onnxtxt"]
        print(f"\n# {story}\n$ irtest {' '.join(arguments)}", flush=True)
        code = subprocess.run([sys.executable, "-m", "irtest", *arguments], cwd=ROOT).returncode
        print(f"exit {code}" + ("" if code == expected else f", but expected {expected}"))
        surprises += code != expected
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
