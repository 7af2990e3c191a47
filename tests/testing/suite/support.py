"""Small models and suites for the tests of suite files and of the plugin."""

import json
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

from irtest.cli import main

RELU = "def main(x: f32[n, 4]):\n    y = relu(x)\n    return y"
ALIASED = "def main(x: f32[n, 4]):\n    y = relu(x)\n    z = y\n    return z"
ABS = "def main(x: f32[n, 4]):\n    y = absolute(x)\n    return y"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write_suite(folder, *stages, **top):
    path = folder / "suite.json"
    path.write_text(json.dumps({"version": 1, **top, "stage": stages}, indent=2))
    return path


def shell(name, script, **keys):
    return {"name": name, "check": "command", "command": ["sh", "-c", script], **keys}


def run_cli(capsys, *arguments):
    code = main(["suite", *map(str, arguments)])
    return subprocess.CompletedProcess(arguments, code, *capsys.readouterr())


def cases(junit: Path):
    """By name, what came of each test case."""
    found = {}
    for case in ET.parse(junit).iter("testcase"):
        marks = [mark.tag for mark in case if mark.tag in ("failure", "skipped", "error")]
        marks += [p.get("name") for p in case.iter("property") if p.get("name") in _UNSTEADY]
        assert case.get("name") not in found
        found[case.get("name")] = marks[0] if marks else "passed"
    return found


_UNSTEADY = ("flaky", "polluted")
