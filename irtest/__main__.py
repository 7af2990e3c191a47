"""`python -m irtest` is the `irtest` command."""

from irtest.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
