"""What every command does as a process: errors, signals, pipes and terminals."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

import irtest
from irtest.cli import commands

COMMAND = [sys.executable, "-m", "irtest"]
ESCAPE = "\x1b["


def test_version(shell):
    assert shell("irtest --version").stdout == f"irtest {irtest.__version__}\n"


@pytest.mark.parametrize("name", commands.commands)
def test_each_help_has_an_example(cli, name):
    done = cli(name, "--help")
    assert done.returncode == 0
    assert re.search(rf"Examples?:\n +irtest {name} ", done.stdout)


@pytest.mark.parametrize("arguments", [(), ("dif",), ("diff", "relu.irt"), ("show", "--html")])
def test_bad_usage_is_trouble(cli, arguments):
    done = cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Usage: irtest" in done.stderr


def test_an_unreadable_file_gets_one_message(shell):
    done = shell("irtest diff relu.irt absent.irt --json")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "irtest: cannot read absent.irt: No such file or directory\n"


@pytest.mark.parametrize("error", [KeyError("oops"), AssertionError("oops"), SystemExit(0)])
def test_an_internal_error_is_trouble_and_debug_shows_its_traceback(cli, monkeypatch, error):
    def crash(*arguments, **options):
        raise error

    monkeypatch.setattr("irtest.comparison.diff", crash)
    arguments = ["diff", "relu.irt", "abs.irt"]
    done = cli(*arguments)
    assert done.returncode == 2
    assert done.stderr.startswith(f"irtest: internal error: {type(error).__name__}")
    assert "Traceback" not in done.stderr
    for done in (cli("--debug", *arguments), cli(*arguments, "--debug")):
        assert done.returncode == 2
        assert "in crash" in done.stderr


def test_ctrl_c_ends_quietly(folder):
    (folder / "slow.py").write_text("import time\nprint('ready', flush=True)\ntime.sleep(100)")
    with subprocess.Popen(
        [*COMMAND, "opt", "slow.py:model", "-o", "out.irt"],
        stderr=subprocess.PIPE,
        # A shell has its background jobs ignore the signal, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)
    assert not (folder / "out.irt").exists()


@pytest.mark.parametrize("arguments", [["show", "relu.irt"], ["diff", "relu.irt", "relu.irt"]])
def test_a_closed_pipe_ends_quietly_and_is_no_verdict(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_write_that_fails_half_way_leaves_the_old_file(shell, folder):
    (folder / "big.irt").write_text(f"def main(): return f32({list(range(2000))})")
    (folder / "out.py").write_text("old")
    before = set(folder.iterdir())
    done = shell("ulimit -f 1; PYTHONDONTWRITEBYTECODE=1 irtest emit big.irt -o out.py")
    assert (done.returncode, done.stderr) == (2, "irtest: cannot write out.py: File too large\n")
    assert (folder / "out.py").read_text() == "old"
    assert set(folder.iterdir()) == before


def test_names_that_the_locale_cannot_spell_are_escaped(shell, folder):
    (folder / "m.irt").write_text('def main(x: f32[2] @ "größe"): return x', encoding="utf-8")
    done = shell("PYTHONIOENCODING=cp437 irtest run m.irt | iconv -f cp437 -t utf-8")
    assert "größe" in done.stdout


def test_colour_is_for_terminals(cli, monkeypatch):
    arguments = ["diff", "relu.irt", "aliased.irt"]
    assert ESCAPE not in cli(*arguments).stdout
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert ESCAPE in cli(*arguments).stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert ESCAPE not in cli(*arguments).stdout


def test_a_terminal_gets_a_bar_while_it_waits_and_then_colour(folder):
    """The model is not built until the bar has been seen, so nothing here depends on speed."""
    pty = pytest.importorskip("pty")
    (folder / "waits.py").write_text("import sys\nsys.stdin.readline()\nmodel = 'abs.irt'")
    screen, device = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "diff", "relu.irt", "waits.py:model"],
        stdin=subprocess.PIPE,
        stdout=device,
        stderr=device,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        os.close(device)
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
                if b"comparing" in shown:
                    process.stdin.close()
        watchdog.cancel()
    os.close(screen)
    assert process.returncode == 1
    bar, _, report = shown.decode().rpartition("\x1b[?25h")
    assert "comparing" in bar
    assert re.search(r"\x1b\[31m.*DIFFERENT", report)
