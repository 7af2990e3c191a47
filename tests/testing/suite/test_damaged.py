"""Suite and disabled-tests files: saved in any way, damaged in any way, and never run."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from irtest.testing.suite.disabled import read_disabled
from irtest.testing.suite.plan import read_suite
from tests.ir.damage import damaged_bytes, damaged_text, damaged_value, read_or_refused
from tests.ir.strategies import seeded

ROOT = Path(__file__).parents[3]
SUITE = (ROOT / "examples/suite/suite.toml").read_text("utf-8")
DISABLED = (ROOT / "tests/formats/version1/disabled.toml").read_text("utf-8")
SETTINGS = st.sampled_from(
    [
        *("models", "inputs", "dims", "ranges", "rtol", "min_cosine", "trials", "seed", "timeout"),
        *("matrix", "skip", "prefix", "command", "candidate", "passes", "threads", "retries"),
        *("disabled", "platforms", "issue", "max_memory"),
    ]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ma suite é")
    (folder / "models").mkdir()
    (folder / "models/attention.onnxtxt").touch()
    return folder


def damaged(text):
    as_json = damaged_value(tomllib.loads(text), SETTINGS).map(json.dumps)
    return as_json | damaged_text(text) | damaged_bytes(text.encode())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["FILE.TOML", "file.json", "file"])
@pytest.mark.parametrize("form", [str, lambda text: json.dumps(tomllib.loads(text), indent=1)])
def test_they_read_however_they_were_saved(folder, name, encoding, form):
    def names(read, text):
        (folder / "plain").write_text(text, "utf-8")
        (folder / name).write_text(form(text), encoding, newline="\r\n")
        return [[item.name for item in read(folder / file)] for file in ("plain", name)]

    for plain, other in (
        names(lambda p: read_suite(p).items, SUITE),
        names(read_disabled, DISABLED),
    ):
        assert plain == other != []


@seeded(80)
@given(damaged(SUITE))
def test_only_our_error_comes_out_of_a_damaged_suite(folder, data):
    read_or_refused(read_suite, folder / "suite.toml", data)


@seeded(80)
@given(damaged(DISABLED))
def test_only_our_error_comes_out_of_a_damaged_list_of_disabled_tests(folder, data):
    read_or_refused(read_disabled, folder / "disabled.toml", data)


@pytest.mark.parametrize("depth", [100, 400, 900, 5000])
def test_deep_nesting_is_refused(folder, depth):
    for text in (
        "version = 1\nname = " + "[" * depth + "]" * depth,
        "version = 1\n" + ".".join(["name"] * depth) + " = 1",
        '{"version": 1, "name": ' + "[" * depth + "]" * depth + "}",
    ):
        assert read_or_refused(read_suite, folder / "deep", text) is None


def test_reading_a_suite_runs_nothing_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("marking.py").write_text("open('ran', 'w').close()")
    stages = [
        {"name": "a", "check": "forward"},
        {"name": "b", "check": "pass", "passes": ["marking:f", "marking.py:f"]},
        {"name": "c", "check": "command", "command": ["{python}", "marking.py"]},
        {"name": "d", "check": "diff", "candidate": "marking.py:other"},
    ]
    Path("s").write_text(json.dumps({"version": 1, "models": "marking.py:m", "stage": stages}))
    assert len(read_suite(Path("s")).items) == 4
    assert not Path("ran").exists()
