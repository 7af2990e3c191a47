"""A failing write, Ctrl-C and a closed pipe, for each command and each file that it writes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from irtest.cli import commands

resource = pytest.importorskip("resource")

COMMAND = [sys.executable, "-m", "irtest"]
SUITE = 'version = 1\nmodels = ["{}"]\n[[stage]]\nname = "s"\ncheck = "forward"\n'
WRITERS = [
    "diff relu.irt abs.irt --witness out.npz",
    "diff relu.irt abs.irt --html out.html",
    "diff relu.irt abs.irt --structural --html out.html",
    "run relu.irt -o out.npz",
    "run relu.irt --save-inputs out.npz",
    "emit relu.irt -o out.py",
    "emit relu.irt -o out.onnx",
    "emit big.irt --weights out.safetensors",
    "opt relu.irt -o out.irt",
    "opt big.irt -o out.irt",
    "opt big.irt -o out.onnx",
]


@contextmanager
def full_disk():
    """The system writes the first bytes of each file, and then fails."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.fixture(params=WRITERS)
def writer(request, folder, monkeypatch):
    """A command line whose output file exists."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (folder / "big.irt").write_text(f"def main(): return f32({list(range(2000))})")
    arguments = request.param.split()
    (folder / arguments[-1]).write_text("old")
    return arguments


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_write_that_fails_half_way_changes_no_file(cli, folder, writer):
    before = contents(folder)
    with full_disk():
        done = cli(*writer)
    assert (done.returncode, contents(folder)) == (2, before)
    assert done.stderr.startswith("irtest: cannot write out.")


def test_ctrl_c_at_the_last_moment_changes_no_file(cli, folder, monkeypatch, writer):
    def interrupt(*paths):
        raise KeyboardInterrupt

    before = contents(folder)
    monkeypatch.setattr(os, "replace", interrupt)
    done = cli(*writer)
    assert (done.returncode, done.stderr, contents(folder)) == (130, "", before)


def each_command(model, transform):
    lines = {
        "diff": f"{model} abs.irt",
        "fuzz": f"{transform} --cases 1 --jobs 1 --out found",
        "precision": f"{model} --to float16",
        "reduce": f"{model} --pass {transform} -o small.irt",
        "suite": "suite.toml",
    }
    rows = {name: f"{name} {lines.get(name, model)}" for name in commands.commands}
    rows["fuzz from a corpus"] = f"{rows['fuzz']} --corpus ."
    return [
        pytest.param(
            row.split(), id=name, marks=() if name in ("diff", "emit") else pytest.mark.slow
        )
        for name, row in rows.items()
    ]


@contextmanager
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("arguments", each_command("relu.irt", "faulty.py:crash"))
def test_a_closed_pipe_ends_every_command_quietly(folder, arguments):
    (folder / "suite.toml").write_text(SUITE.format("relu.irt"))
    (folder / "faulty.py").write_text("def crash(module): raise ValueError")
    with closed_pipe() as pipe:
        done = subprocess.run([*COMMAND, *arguments], stdout=pipe, stderr=subprocess.PIPE)
    # A campaign logs its progress there.
    complaints = [line for line in done.stderr.splitlines() if b"fired on" not in line]
    assert (done.returncode, complaints) == (141, [])


@pytest.mark.parametrize("arguments", [["show", "absent.irt"], ["dif"], ["--help"]])
def test_a_message_that_nobody_reads_is_no_verdict(arguments):
    with closed_pipe() as pipe:
        assert subprocess.run([*COMMAND, *arguments], stdout=pipe, stderr=pipe).returncode == 141


@pytest.mark.parametrize("arguments", each_command("waits.py:model", "waits.py:model"))
def test_ctrl_c_ends_every_command_quietly(folder, arguments):
    (folder / "suite.toml").write_text(SUITE.format("waits.py:model"))
    ready = folder / "ready"
    script = (
        f"import time\ndef model(module=None):\n    open({str(ready)!r}, 'w')\n    time.sleep(20)\n"
    )
    (folder / "waits.py").write_text(script)
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A shell has its background jobs ignore the signal, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not ready.exists() and process.poll() is None:
            time.sleep(0.02)
        # A terminal sends it to the workers too.
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


def test_ctrl_c_is_quiet_although_a_library_turns_it_into_an_error(cli, folder):
    (folder / "loads.py").write_text(
        "import signal\n"
        "try:\n    signal.raise_signal(signal.SIGINT)\n"
        "except KeyboardInterrupt:\n    raise ImportError('initialization failed')\n"
    )
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        done = cli("show", "loads.py:model")
    finally:
        signal.signal(signal.SIGINT, usual)
    assert (done.returncode, done.stderr) == (130, "")
