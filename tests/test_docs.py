"""Runs the examples in the manuals, top down, in a folder that holds a copy of `examples/`.

A Python block is run, with its `test_` functions, and is also saved if its first line is a comment
with a file's name. In a console block, each command must print the lines below it, where `...`
stands for anything.
"""

import doctest
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from irtest.cli import main

ROOT = Path(__file__).parents[1]


def run_python(code, namespace):
    if named := re.match(r"# (\w+\.py)\n", code):
        Path(named[1]).write_text(code)
    known = set(namespace)
    exec(code, namespace)
    for name in sorted(namespace.keys() - known):
        if name.startswith("test_"):
            namespace[name]()


def run_console(session, capsys):
    for entry in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, _, expected = entry.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        assert program == "irtest"
        capsys.readouterr()
        code = main(arguments)
        printed = capsys.readouterr()
        assert code == 0 or (code == 1 and expected), f"{command}\n{printed}"
        matches = doctest.OutputChecker().check_output(expected, printed.out, doctest.ELLIPSIS)
        assert matches or not expected, f"{command}\n{printed.out}"


@pytest.mark.parametrize(
    "page", ["cli.md", "testing.md", "verdicts.md", "writing-a-pass.md", "../README.md"]
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    text = (ROOT / "docs" / page).read_text()
    blocks = re.findall(r"^```(python|console)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    namespace = {}
    for language, block in blocks:
        if language == "python":
            run_python(block, namespace)
        else:
            run_console(block, capsys)
