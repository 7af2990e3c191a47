"""`irtest suite`, with each item in a real child process."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import irtest
from tests.testing.suite.support import ABS, RELU, cases, run_cli, shell, write, write_suite

EXAMPLE = Path(__file__).parents[2] / "examples/suite/suite.toml"
JUNIT = Path("irtest-artifacts/junit.xml")

PASSES = """\
import ctypes, os, pathlib, irtest

dirty = False

def note(name):
    with open("calls", "a") as file:
        file.write(f"{name} {os.getpid()}\\n")
    return pathlib.Path("calls").read_text().count(f"{name} ")

def crash(module):
    print("last words")
    ctypes.string_at(0)

def hang(module):
    ctypes.PyDLL(None).sleep(600)

def pollute(module):
    global dirty
    dirty = True
    return module

def victim(module):
    note("victim")
    assert not dirty, "the state is dirty"
    return module

def flaky(module):
    assert note("flaky") > 1, "the device is busy"
    return module

def wrong_once(module):
    return irtest.parse(str(module).replace("relu", "absolute")) if note("wrong") == 1 else module

def checks_itself(module):
    irtest.assert_equivalent("relu.irt", "abs.irt" if note("self") == 1 else "relu.irt")
    return module

def onnx_only(model):
    model.graph.node[0].op_type = "Abs"
"""


@pytest.fixture
def suite(capsys):
    return partial(run_cli, capsys)


def passes(*names, **keys):
    write(Path(), {"mine.py": PASSES})
    return [{"name": name, "check": "pass", "pass": f"mine:{name}", **keys} for name in names]


def calls(name):
    lines = map(str.split, Path("calls").read_text().splitlines())
    return [pid for called, pid in lines if called == name]


def test_the_example_has_every_check_and_passes(suite, folder):
    pytest.importorskip("onnxruntime")
    done = suite(EXAMPLE, "--artifacts", "out", "--junit", "new/junit.xml", "--html", "suite.html")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr == ""
    for check in ("forward", "runtime", "diff", "roundtrip", "pass", "grad", "bench", "command"):
        assert f'check = "{check}"' in EXAMPLE.read_text()
    found = cases(folder / "new/junit.xml")
    assert len(found) == 21
    assert {name.partition("[")[0] for name in found if found[name] != "passed"} == {
        "lint",
        "vendor",
    }
    assert "18 passed, 3 skipped" in done.stdout
    assert len(list(folder.glob("out/logs/suite.toml/*.log"))) == 10
    (timings,) = json.loads((folder / "out/bench.json").read_text())["timings"].values()
    assert 0 < timings["min_ms"] <= timings["median_ms"] <= timings["max_ms"]
    page = (folder / "suite.html").read_text()
    assert "roundtrip (via=onnx)" in page
    assert "it has no weights to look at" in page


def test_a_crash_or_a_hang_in_native_code_fails_that_item_alone(suite, folder):
    stages = [*passes("crash"), *passes("hang", timeout=1), *passes("victim")]
    done = suite(write_suite(folder, *stages, models="relu.irt", reruns=0), "--keep-going")
    assert done.returncode == 1
    assert list(cases(JUNIT).values()) == ["failure", "failure", "passed"]
    assert "crashed: the process was killed by SIGSEGV\n    | last words" in done.stdout
    assert "timed out: no answer after 1 s" in done.stdout


def test_reruns_tell_flaky_from_polluted_and_never_excuse_a_difference(suite, folder):
    stages = passes("flaky", "pollute", "victim", "wrong_once", "checks_itself")
    path = write_suite(folder, *stages, models="relu.irt")
    done = suite(path, "--html", "suite.html", "--keep-going")
    assert list(cases(JUNIT).values()) == ["flaky", "passed", "polluted", "failure", "failure"]
    assert len(set(calls("flaky"))) == 1
    first, again, fresh, *_ = calls("victim")
    assert first == again != fresh
    assert len(calls("wrong")) == 1
    assert "1 passed, 2 failed, 1 flaky, 1 polluted" in done.stdout
    log = Path("irtest-artifacts/logs/suite.json/victim.log").read_text()
    assert "attempt 2: pass victim raised AssertionError: the state is dirty" in log
    assert "DIFFERENT" in Path("suite.html").read_text()


def test_a_flaky_command_passes_unless_reruns_are_off(suite, folder):
    path = write_suite(folder, shell("once", "test -e seen || ! touch seen"))
    assert suite(path, "--reruns", "0").returncode == 1
    Path("seen").unlink()
    assert suite(path).returncode == 0
    assert cases(JUNIT) == {"once": "flaky"}


def test_each_check_can_fail_and_a_difference_leaves_its_witness(suite, folder):
    pytest.importorskip("onnxruntime")
    write(folder, {"broken.irt": "def main(", "tanh.irt": RELU.replace("relu", "tanh")})
    np.savez("bad.npz", x=np.ones((1, 4), np.float32))
    half = {"check": "runtime", "runtime": "onnxruntime", "precision": "fp16", "models": "tanh.irt"}
    stages = [
        {"name": "diff", "check": "diff", "candidate": "abs.irt", "seed": 3},
        {"name": "range", "check": "diff", "b": "abs.irt", "ranges": {"x": [0, 1]}},
        {"name": "nan", "check": "forward", "models": "never.irt", "inputs": "bad.npz"},
        {"name": "limited", "check": "forward", "dims": {"N": 9}, "max_elements": 8},
        {"name": "unreadable", "check": "bench", "models": "broken.irt"},
        {"name": "half/strict", **half, "rtol": 1e-6},
        {"name": "half/loose", **half, "min_cosine": 0.99},
        {"name": "half/own", **half},
        {"name": "roundtrip", "check": "roundtrip", "via": "mine:wrong_once"},
        {"name": "idle", "check": "pass", "passes": "fuse", "must_fire": True},
        {"name": "grad", "check": "grad", "models": "never.irt"},
        *passes("onnx_only", format="onnx"),
        {"name": "unsaid", "check": "pass", "pass": "mine:onnx_only"},
    ]
    done = suite(write_suite(folder, *stages, models="relu.irt", reruns=0), "--keep-going")
    found = cases(JUNIT)
    passed = {name.partition("[")[0] for name in found if found[name] == "passed"}
    assert passed == {"range", "half/loose", "half/own"}, done.stdout
    assert "pass onnx_only changed the meaning" in done.stdout
    assert "has no finite value" in done.stdout
    assert "has over 8 elements" in done.stdout
    assert 'set format = "onnx"' in done.stdout
    assert "Traceback" not in done.stdout
    (witness,) = folder.glob("irtest-artifacts/failures/*-diff-*/witness.npz")
    assert f"abs.irt --inputs {witness} --seed 3" in done.stdout
    assert irtest.diff("relu.irt", "abs.irt", inputs=witness).verdict == "different"
    assert witness.with_name("report.html").is_file()


def test_a_failure_that_is_fixed_loses_its_artifacts(suite, folder):
    stage = {"name": "s", "check": "diff", "candidate": "nets.py:b", "models": "nets.py:a"}
    nets = "import irtest\na = irtest.parse({!r})\nb = irtest.parse({!r})".format
    write(folder, {"nets.py": nets(RELU, ABS)})
    assert suite(write_suite(folder, stage)).returncode == 1
    write(folder, {"nets.py": nets(RELU, RELU)})
    assert suite("suite.json").returncode == 0
    assert list(folder.glob("irtest-artifacts/failures/*")) == []


def test_what_is_absent_skips_an_optional_stage_and_fails_another(suite, folder):
    pytest.importorskip("onnxruntime")
    absent = {
        "glob": {"check": "forward", "models": "*.onnx"},
        "runtime": {"check": "runtime", "runtime": "npu"},
        "provider": {"check": "forward", "runtime": "onnxruntime:abacus"},
        "candidate": {"check": "diff", "candidate": "{stem}.onnx"},
        "program": {"check": "command", "command": ["no-such-tool", "{model}"]},
    }
    write(folder, {"broken.irt": "def main("})
    stages = [
        *({"name": f"may/{name}", "optional": True, **keys} for name, keys in absent.items()),
        *({"name": f"must/{name}", **keys} for name, keys in absent.items()),
        {"name": "broken", "check": "forward", "models": "broken.irt", "optional": True},
    ]
    done = suite(write_suite(folder, *stages, models="relu.irt", reruns=0), "--keep-going")
    assert list(cases(JUNIT).values()) == ["skipped"] * 5 + ["failure"] * 6
    for reason in (
        "no model matches '*.onnx'",
        "runtime 'npu'",
        "provider 'abacus'",
        "no-such-tool",
    ):
        assert done.stdout.count(reason) == 2


def test_an_optional_runtime_that_is_installed_but_broken_fails(suite, folder, monkeypatch):
    files = {
        "npu-1.dist-info/METADATA": "Name: npu\nVersion: 1",
        "npu-1.dist-info/entry_points.txt": "[irtest.runtimes]\nnpu = npu:run\ndsp = dsp:run",
        "npu.py": "import a_driver_that_is_not_here",
        "dsp.py": "1 / 0",
    }
    write(folder / "site", files)
    monkeypatch.syspath_prepend(folder / "site")
    stage = {"name": "s", "check": "forward", "matrix": {"runtime": ["npu", "dsp"]}}
    done = suite(write_suite(folder, stage | {"optional": True}, models="relu.irt", reruns=0))
    assert list(cases(JUNIT).values()) == ["skipped", "failure"]
    assert "division by zero" in done.stdout


def test_the_run_stops_at_the_first_failure(suite, folder):
    stages = shell("first", "echo because >&2; exit 3"), shell("second", "touch ran")
    done = suite(write_suite(folder, *stages), "--html", "suite.html")
    assert (done.returncode, Path("ran").exists()) == (1, False)
    assert "the command exited with code 3\n    | because" in done.stdout
    assert "1 failed, 1 not run" in done.stdout
    assert "not run" in Path("suite.html").read_text()


def test_a_command_gets_its_arguments_as_they_are_in_the_suites_folder(suite, folder):
    home, model = folder / "my [suite] é", "a b;touch x $HOME.irt"
    write(home, {model: RELU})
    script = 'printf "%s\\n" "$PWD" "$0" "$OMP_NUM_THREADS" > seen; printf "\\033[2J\\377"; false'
    stage = {"name": "../c", "check": "command", "command": ["sh", "-c", script, "{model}"]}
    done = suite(write_suite(home, stage | {"threads": 3}, models="*.irt", reruns=0))
    assert (home / "seen").read_text().splitlines() == [str(home), str(home / model), "3"]
    assert "\\x1b[2J\\xff" in done.stdout
    assert cases(home / JUNIT) == {f"../c[{model}]": "failure"}
    assert (home / "irtest-artifacts/logs/suite.json/c.log").is_file()


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_threads_reach_onnxruntime(suite, folder):
    pytest.importorskip("onnxruntime")
    counting = """\
import os, irtest
def route(module):
    before = len(os.listdir("/proc/self/task"))
    session = irtest.compile(module, "onnxruntime")
    print("more threads:", len(os.listdir("/proc/self/task")) - before)
    return module
"""
    write(folder, {"counting.py": "import onnxruntime\n" + counting})
    stage = {"name": "s", "check": "roundtrip", "via": "counting:route", "threads": 5}
    assert suite(write_suite(folder, stage, models="relu.irt")).returncode == 0
    assert "more threads: 4" in Path("irtest-artifacts/logs/suite.json/s.log").read_text()


def test_tags_select_stages(suite, folder):
    stages = [shell(tag, "true", tags=[tag]) for tag in ("quick", "gpu", "nightly")]
    path = write_suite(folder, *stages)
    assert suite(path, "--tags", "quick,nightly").returncode == 0
    assert list(cases(JUNIT)) == ["quick", "nightly"]
    assert suite(path, "--stage", "gpu", "--list").stdout == "gpu\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["suite.json", "--tags", "quik"], "unknown tag 'quik'; did you mean 'quick'?"),
        (["suite.json", "--tags", ""], "unknown tag ''"),
        (["suite.json", "--shard", "3/2"], "such as 1/2"),
        (["suite.json", "--times", "relu.irt"], "relu.irt: not valid TOML"),
        (["suite.json", "--disabled", "nothing.toml"], "cannot read"),
        (["suite.json", "--only-disabled"], "no disabled-tests file"),
        (["suite.json", "--junit", "relu.irt/junit.xml"], "cannot make the folder"),
        (["typo.toml"], "typo.toml: line 2, modles: unknown key 'modles'; did you mean 'models'?"),
        (["nothing.toml"], "cannot read nothing.toml"),
    ],
)
def test_trouble_exits_2_before_anything_runs(suite, folder, arguments, message):
    write_suite(folder, shell("s", "touch ran", tags=["quick"]))
    write(folder, {"typo.toml": "version = 1\nmodles = []"})
    done = suite(*arguments)
    assert (done.returncode, done.stdout, Path("ran").exists()) == (2, "", False)
    assert message in done.stderr


def test_a_skip_that_matches_nothing_warns_and_passes(suite, folder):
    stage = shell("s", "false", skip={"relu.irt": "known", "gone.irt": "old"})
    done = suite(write_suite(folder, stage, models="relu.irt"))
    assert done.returncode == 0
    assert "gone.irt: this skip matches nothing" in done.stderr


def test_shards_in_one_folder_cover_each_item_once_by_recorded_times(suite, folder):
    path = write_suite(folder, *(shell(name, f"printf {name} >> ran") for name in "abcde"))
    assert suite(path).returncode == 0
    times = Path("irtest-artifacts/times.json")
    recorded = json.loads(times.read_text())
    assert list(recorded["seconds"]) == [f"suite.json::{name}" for name in "abcde"]
    recorded["seconds"]["suite.json::c"] = 1000
    times.write_text(json.dumps(recorded))
    Path("ran").unlink()
    assert [suite(path, "--shard", f"{number}/2").returncode for number in (1, 2)] == [0, 0]
    assert Path("ran").read_text() == "cabde"
    assert json.loads(times.read_text()) == recorded
    own = json.loads(Path("irtest-artifacts/shard-1-of-2/times.json").read_text())
    assert list(own["seconds"]) == ["suite.json::c"]


def test_a_shard_never_changes_the_times_that_it_read(suite, folder):
    times = Path("irtest-artifacts/shard-1-of-2/times.json")
    write(folder, {times: '{"version": 1, "seconds": {"suite.json::a": 1000}}'})
    suite(write_suite(folder, shell("a", "true")), "--shard", "1/2", "--times", times)
    assert "1000" in times.read_text()


def test_an_empty_shard_passes(suite, folder):
    done = suite(write_suite(folder, shell("a", "false")), "--shard", "2/2", "--junit", "junit.xml")
    assert (done.returncode, cases(folder / "junit.xml")) == (0, {})


def test_disabled_items_are_skipped_enabled_and_tried_alone(suite, folder):
    entries = [
        {"name": "fixed", "reason": "was slow", "issue": 7},
        {"name": "broken[abs.irt]", "reason": "is wrong"},
    ]
    write(folder, {"off.json": json.dumps({"version": 1, "disabled": entries})})
    stages = shell("broken", "false", matrix={"reruns": [0]}), shell("fixed", "true")
    path = write_suite(
        folder, *stages, shell("other", "true"), models="abs.irt", disabled="off.json"
    )
    assert "disabled: was slow (#7)" in suite(path).stdout
    assert list(cases(JUNIT).values()) == ["skipped", "skipped", "passed"]
    suite(path, "--enable", "-- This fixes #7")
    assert list(cases(JUNIT).values()) == ["skipped", "passed", "passed"]
    listed = suite(path, "--only-disabled").stdout.partition("disabled tests that now pass:\n")[2]
    assert listed.startswith("  suite.json::fixed[abs.irt]: was slow (#7)\nartifacts")
    assert list(cases(JUNIT).values()) == ["failure", "passed"]


def test_no_pytest_configuration_has_a_say(folder):
    hostile = {
        "pytest.ini": "[pytest]\naddopts = --no-such-flag\n",
        "conftest.py": "raise SystemExit(7)",
        "ci/conftest.py": "raise SystemExit(7)",
        "ci/pyproject.toml": "not even toml",
        "ci/test_other.py": "def test_other(): assert False",
    }
    write(folder, hostile)
    path = write_suite(folder / "ci", shell("s", "true"))
    variables = {"PYTEST_ADDOPTS": "-k nothing", "PYTEST_PLUGINS": "no_such_plugin"}
    done = subprocess.run(
        ["irtest", "suite", path], env=os.environ | variables, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert cases(folder / "ci" / JUNIT) == {"s": "passed"}
    assert not list(folder.rglob(".pytest_cache"))


def test_jobs_run_on_xdist_workers(suite, folder):
    stages = [shell(name, f"echo {name}; test {name} != c", reruns=0) for name in "abcd"]
    done = suite(write_suite(folder, *stages), "--jobs", "2", "--keep-going")
    assert done.returncode == 1, done.stderr
    assert cases(JUNIT) == {"a": "passed", "b": "passed", "c": "failure", "d": "passed"}
    assert Path("irtest-artifacts/logs/suite.json/d.log").read_text().endswith("d\n\n")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_survive_an_ascii_locale_and_workers(folder):
    write(folder, {os.fsdecode(b"odd/a\xff\n::<b>.irt"): RELU})
    path = write_suite(folder, shell("fumée", "false"), models="odd/*", reruns=0)
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = ["irtest", "suite", path, "--jobs", "2", "--html", "suite.html"]
    done = subprocess.run(command, env=os.environ | ascii_only, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "exited with code 1" in done.stdout
    assert "::<b>" not in Path("suite.html").read_text()


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return bool(state.strip()) and "Z" not in state


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not hand orphans to us")
def test_what_a_command_starts_ends_with_the_run_and_leaves_no_zombie(suite, folder):
    daemon = "(setsid sleep 600 & echo $! >> pids)"
    stages = [
        shell("hangs", f"{daemon}; sleep 600 & echo $! >> pids; wait", timeout=2),
        shell("stops", f"{daemon}; p=$(tail -1 pids); kill $p; while kill -0 $p; do :; done"),
        shell("leaves", daemon),
    ]
    suite(write_suite(folder, *stages, reruns=0, timeout=60), "--keep-going")
    assert list(cases(JUNIT).values()) == ["failure", "passed", "passed"]
    assert list(map(is_alive, Path("pids").read_text().split())) == [False] * 4


def test_ctrl_c_ends_the_item_and_keeps_the_results_so_far(folder):
    stages = shell("a", "true"), shell("b", "echo $$ > new; mv new pid; exec sleep 600")
    command = ["irtest", "suite", write_suite(folder, *stages)]
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=listen) as process:
        while not Path("pid").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert not is_alive(Path("pid").read_text().strip())
    assert 'name="a"' in JUNIT.read_text()
