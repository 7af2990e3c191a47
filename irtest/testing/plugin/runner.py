"""Runs pytest on one suite file for `irtest suite`, cut off from any configuration around it."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from irtest.base.errors import Error
from irtest.io.writing import write_whole
from irtest.testing import plugin
from irtest.testing.artifacts import make_folder
from irtest.testing.plugin.console import Console, Show
from irtest.testing.plugin.records import run_folder

_UNUSED = ("cacheprovider", "faulthandler", "unraisableexception", "threadexception")


def run_suite(path: Path, arguments: Sequence[str], junit: Path | None, show: Show) -> int:
    """Gives 0 or 1, and raises `Error` for all else. `arguments` are pytest's."""
    console, printed = Console(show), io.StringIO()
    with TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True) as scratch:
        results = Path(scratch, "junit.xml")
        with _without_pytest_variables(), redirect_stdout(printed), redirect_stderr(printed):
            own = [*_apart(Path(scratch)), f"--junitxml={results}", f"--irtest-suite={path}"]
            code = pytest.main([*own, *arguments], [console])
        if console.config is not None and console.started and "--collect-only" not in arguments:
            junit = junit or run_folder(console.config) / "junit.xml"
            make_folder(junit.parent)
            write_whole(junit, results.read_bytes())
    if console.interrupted is not None:
        raise console.interrupted
    stopped = code == pytest.ExitCode.INTERRUPTED and console.has_failure
    if console.config is not None and console.config.stash[plugin.RECORDS].trouble:
        raise Error(console.config.stash[plugin.RECORDS].trouble)
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not stopped:
        said = printed.getvalue().strip()
        raise Error(said.rpartition("ERROR: ")[2] if code == pytest.ExitCode.USAGE_ERROR else said)
    console.conclude()
    return int(code != pytest.ExitCode.OK)


def _apart(empty: Path) -> list[str]:
    """The arguments that make an empty folder all that pytest knows of."""
    (empty / "pytest.ini").write_text(
        "[pytest]\njunit_logging = system-out\njunit_suite_name = irtest\n"
    )
    return [
        *(str(empty), "-c", str(empty / "pytest.ini"), "--noconftest"),
        *("--disable-plugin-autoload", "-p", plugin.__name__),
        *(word for name in _UNUSED for word in ("-p", f"no:{name}")),
        *("--assert=plain", "--capture=no", "--color=no", "-qq", "--tb=line", "-Wignore"),
    ]


@contextmanager
def _without_pytest_variables() -> Iterator[None]:
    held = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PYTEST_")}
    try:
        yield
    finally:
        os.environ.update(held)
