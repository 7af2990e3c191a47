"""Two ways to run the command, both in a folder that holds a few small models."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from irtest.cli import main

MODELS = {
    "relu.irt": "def main(x: f32[N, 4]):\n    y = relu(x)\n    return y",
    "aliased.irt": "def main(x: f32[N, 4]):\n    y = relu(x)\n    z = y\n    return z",
    "abs.irt": "def main(x: f32[N, 4]):\n    y = absolute(x)\n    return y",
    "never.irt": "def main(x: f32[N, 4]):\n    return log(subtract(-1.0, absolute(x)))",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name, text in MODELS.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def shell():
    """Runs a command line in a real shell."""

    def run(line):
        return subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, which spares its start-up."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        code = main(arguments)
        return subprocess.CompletedProcess(arguments, code, *capsys.readouterr())

    return run
