"""Every release must read the files in version1/. Never edit them: add version2/ beside them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import irtest
from irtest.cli import main
from irtest.fuzz import assert_fixed
from irtest.fuzz.findings import read_finding
from irtest.testing.suite.disabled import read_disabled
from irtest.testing.suite.plan import read_suite
from irtest.testing.suite.shards import read_times

SAMPLES = Path(__file__).with_name("version1")
FINDING = "findings/001-wrong-result"


def test_the_text_form():
    module = irtest.load(SAMPLES / "module.irt")
    total, trips, everything, half = irtest.compile(module)(np.float32([[2, -2, 4, 6]]), True)
    assert total.tolist() == [[-4, 0]]
    assert (trips.tolist(), everything.tolist(), half.tolist()) == ([0, 1, 2], [6], [1])
    assert list(module.by_name) == ["scaled_relu", "log/size", "main"]
    assert module.main.params[0].name == "input:0"
    assert module.notes == ("a sample of every construct",)


def test_the_text_form_with_its_weights_beside_it():
    (y,) = irtest.compile(SAMPLES / "weights.irt")(np.ones(300, np.float32))
    assert y.tolist() == list(range(1, 301))


def emitted(target):
    namespace = {}
    exec((SAMPLES / f"emitted_{target}.txt").read_text("utf-8"), namespace)
    return namespace


@pytest.mark.parametrize("target", ["numpy", "builder", "torch"])
def test_emitted_source_still_runs(target):
    arguments = np.float32([[2, -2, 4, 6]]), np.array(True)
    if target == "torch":
        import torch

        arguments = map(torch.from_numpy, arguments)
    found = emitted(target)
    main = irtest.compile(found["build"]()) if target == "builder" else found["main"]
    results = [result.tolist() for result in main(*arguments)]
    assert results == [[-8, 0], [0, 1, 2], [[1]], [1], [3]]


def test_a_witness_replays():
    report = irtest.diff(SAMPLES / "a.irt", SAMPLES / "b.irt", inputs=SAMPLES / "witness.npz")
    witness = {name: (array.dtype.name, array.tolist()) for name, array in report.witness.items()}
    assert witness == {"x": ("float32", [[0, -1]]), "shift": ("int64", 7)}
    assert [(gap.a, gap.b) for gap in report.gaps] == [(7, 8)]


def kinds_of(value, route="report"):
    """Where a reader of this JSON finds what. A null promises only that its key is there."""
    yield route
    if value is not None:
        yield f"{route} is {type(value).__name__}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from kinds_of(item, f"{route}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from kinds_of(item, f"{route}[]")


@pytest.mark.parametrize(
    ("sample", "flags"),
    [("report.json", []), ("report_lossy.json", ["--min-cosine", "0.999"])],
)
def test_a_program_that_read_the_json_report_reads_todays(sample, flags, capsys):
    assert main(["diff", str(SAMPLES / "a.irt"), str(SAMPLES / "b.irt"), "--json", *flags]) == 1
    now, then = json.loads(capsys.readouterr().out), json.loads((SAMPLES / sample).read_bytes())
    assert set(kinds_of(then)) - set(kinds_of(now)) == set()
    for report in (then, now):
        answer = [report[key] for key in ("schema", "verdict", "evidence", "structural_equal")]
        assert answer == [1, "different", "witness", False]
        assert report["witness"]["shift"] == {"shape": [], "dtype": "int64"}
        assert report["culprit"]["b"] == ["positive"]


SETTINGS = {
    "smoke/forward[a.irt]": {
        "timeout": 30,
        "reruns": 2,
        "dims": {"n": 3},
        "ranges": {"x": (-1, 1)},
    },
    "smoke/forward[b.irt]": {"seed": 7},
    "runtime[a.irt,precision=float32]": {"runtime": "onnxruntime", "timeout": 60, "reruns": 0},
    "runtime[a.irt,precision=float16]": {"precision": "float16", "threads": 1, "min_cosine": 0.999},
    "diff[a.irt]": {
        "inputs": "witness.npz",
        "map": {"x": "x"},
        "only": ("y",),
        "rtol": 1e-3,
        "atol": 1e-4,
    },
    "roundtrip[a.irt]": {
        "via": "text",
        "passes": ("canonicalize",),
        "nonfinite": True,
        "trials": 5,
    },
    "pass[a.irt]": {"passes": ("canonicalize", "fuse"), "format": "ir", "idempotent": True},
    "grad[a.irt]": {"wrt": ("x",)},
    "bench[a.irt]": {"repeats": 3, "warmup": 2},
    "command[a.irt]": {"command": ("vendor-check", "a.irt", "a")},
}


def test_a_suite():
    """It is not called suite.toml, which pytest would run."""
    suite = read_suite(SAMPLES / "stages.toml")
    assert (suite.title, suite.warnings, suite.disabled.name) == ("Every key", (), "disabled.toml")
    assert [item.name for item in suite.items] == list(SETTINGS)
    for item, expected in zip(suite.items, SETTINGS.values(), strict=True):
        assert {key: item.job.settings[key] for key in expected} == expected
    first, skipped, optional, _, diff, *_ = suite.items
    assert (first.stage.tags, first.stage.comment) == (("quick", "nightly"), "It must run.")
    assert (first.skipped, skipped.skipped) == ("", "known to be wrong")
    assert (first.job.optional, optional.job.optional) == (False, True)
    assert Path(diff.job.settings["candidate"]).samefile(SAMPLES / "b.irt")


def test_disabled_tests():
    resize, diff = read_disabled(SAMPLES / "disabled.toml")
    assert (resize.name, resize.reason) == ("test_resize", "hangs")
    assert resize.holds({"macos"}, ()) and resize.holds({"linux", "cuda"}, ())
    assert not resize.holds({"linux"}, ()) and not resize.holds({"macos"}, {"12"})
    assert (diff.name, str(diff)) == ("diff[a.irt]", "b is wrong (#13)")


def test_the_times_of_shards():
    times = read_times([SAMPLES / "times.json"])
    assert times == {"stages.toml::diff[a.irt]": 1.5, "stages.toml::grad[a.irt]": 2}


def test_a_finding_still_fails_its_pass():
    """tests/fuzz/test_campaign.py also continues the campaign that this belongs to."""
    finding = read_finding(SAMPLES / FINDING)
    record = finding.record
    assert (record.target, record.format) == ("tests.fuzz.subjects:relu_is_absolute", "ir")
    assert (record.kind, record.ops, record.seed) == ("different", ("relu",), 8)
    assert finding.witness()["multiply"].item() == pytest.approx(-0.6, abs=0.05)
    with pytest.raises(AssertionError, match="relu_is_absolute: output output: max error"):
        assert_fixed(SAMPLES / FINDING)


@pytest.mark.parametrize(
    ("name", "version", "read"),
    [
        ("module.irt", "irt_version({})", irtest.load),
        ("stages.toml", "version = {}", read_suite),
        ("disabled.toml", "version = {}", read_disabled),
        ("times.json", '"version": {}', lambda path: read_times([path])),
        (f"{FINDING}/finding.json", '"version": {}', lambda path: assert_fixed(path.parent)),
    ],
    ids=["text form", "suite", "disabled tests", "times", "finding"],
)
def test_a_newer_version_is_refused(name, version, read, tmp_path):
    path = shutil.copytree(SAMPLES, tmp_path / "samples") / name
    path.write_text(path.read_text("utf-8").replace(version.format(1), version.format(99)), "utf-8")
    with pytest.raises(irtest.Error, match=rf"{path.name}.* version 99.*upgrade irtest"):
        read(path)
