"""Build the named models, or all of them, and print their paths."""

import argparse

from benchmarks.models import NAMES, path, piper_inputs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"no model is named {', '.join(unknown)}; --help lists the names")
    for name in names:
        print(path(name), flush=True)
        if name == "piper":
            print(piper_inputs())


if __name__ == "__main__":
    main()
