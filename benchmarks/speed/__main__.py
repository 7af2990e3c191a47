"""Time irtest beside its peers, and print a Markdown table.

Exits 1 if a target is missed or an answer is wrong.
"""

import argparse
import compileall
import multiprocessing
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.models.cache import REPOSITORY
from benchmarks.speed import table
from benchmarks.speed.measuring import Method
from benchmarks.speed.rows import ROWS
from benchmarks.speed.table import Failure, Result


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(arguments)
    if args.repeats is not None and args.repeats < 1:
        parser.error(f"--repeats must be at least 1, not {args.repeats}")
    _compile_bytecode()
    results: list[Result | Failure] = []
    for name in dict.fromkeys(args.only or ROWS):
        print(f"measuring {name}", file=sys.stderr)
        for result in _measure(name, Method(args.repeats, args.cpu)):
            results.append(result)
            detail = [result.reason] if isinstance(result, Failure) else []
            print("", *filter(None, result.cells()), *detail, sep="  ", file=sys.stderr)
    print(table.markdown(results), table.setting(args.cpu), sep="\n\n")
    return int(any(result.missed for result in results))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        description=__doc__,
        epilog="Example: python -m benchmarks.speed --only unit-proved --only help --repeats 21",
    )
    add = parser.add_argument
    add("--only", action="append", choices=ROWS, metavar="ROW", help=", ".join(ROWS))
    add("--repeats", type=int, metavar="N", help="take medians of N, in place of each row's number")
    add("--cpu", action="store_true", help="count user and system time, for a busy machine")
    return parser


def _compile_bytecode() -> None:
    """pip has done this for the peers, but does not for an editable install."""
    for folder in ("irtest", "frontends", "codegen"):
        compileall.compile_dir(REPOSITORY / folder, quiet=2)


def _measure(name: str, method: Method) -> Sequence[Result | Failure]:
    """Each row gets a new process, so that no row inherits the heap or the threads of another."""
    with (
        tempfile.TemporaryDirectory(prefix="irtest-speed-") as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        try:
            return pool.submit(ROWS[name], method, Path(folder)).result()
        except (ImportError, FileNotFoundError) as error:
            return [Failure(name, f'{error}; run: pip install -e ".[dev,bench]"')]
        except Exception as error:
            return [Failure(name, f"{type(error).__name__}: {error}")]


if __name__ == "__main__":
    sys.exit(main())
