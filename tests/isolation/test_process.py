import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path

import pytest

from irtest.isolation.process import Crashed, Isolated, TimedOut

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def has_ended(pid):
    for _ in range(200):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


def run(_held, function, *arguments):
    return function(*arguments)


def slowly(output):
    time.sleep(1.5)


def test_calls_go_on_after_each_way_to_fail():
    with Isolated(str) as process:
        with pytest.raises(Crashed, match="SIGSEGV"):
            process.call(run, ctypes.string_at, 0)
        with pytest.raises(Crashed, match="exited with code 0"):
            process.call(run, os._exit, 0)
        with pytest.raises(TimedOut, match=r"no answer after 0\.2 s"):
            process.call(run, time.sleep, 1000, timeout=0.2)
        with pytest.raises(Exception, match=r"pickle|local object"):
            process.call(lambda _: 1)
        with pytest.raises(ValueError, match="invalid literal"):
            process.call(run, int, "x")
        with pytest.raises(TimeoutError, match="mine"):
            process.call(run, exec, "raise TimeoutError('mine')", timeout=100)
        assert process.call(run, int, "11", 2) == 3


def test_what_is_printed_before_a_crash_is_kept():
    with Isolated(str) as process:
        with pytest.raises(Crashed):
            process.call(run, exec, "import os; print('last words'); os._exit(1)")
        assert process.output.read_text() == "last words\n"


def test_a_slow_start_is_not_a_hang():
    with Isolated(slowly) as process:
        assert process.call(run, abs, -1, timeout=1) == 1


def test_a_call_raises_what_making_the_object_raised():
    with Isolated(os.listdir) as process, pytest.raises(NotADirectoryError):
        process.call(run, abs, -1)


@linux_only
def test_the_answer_to_an_interrupted_call_is_not_given_to_the_next():
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with Isolated(str) as process:
            first = process.call(run, os.getpid)
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGUSR1)).start()
            with pytest.raises(KeyboardInterrupt):
                process.call(run, time.sleep, 1000)
            assert has_ended(first) and process.call(run, abs, -1) == 1
    finally:
        signal.signal(signal.SIGUSR1, usual)


@linux_only
def test_no_grandchild_outlives_a_process_that_is_closed():
    start = "__import__('subprocess').Popen(['sleep', '1000'], start_new_session={}).pid"
    process = Isolated(str)
    pids = [process.call(run, eval, start.format(detached)) for detached in (False, True)]
    with ThreadPoolExecutor(2) as threads:
        unfinished = [threads.submit(process.call, run, time.sleep, 1000) for _ in range(2)]
        process.close()
    assert all(map(has_ended, pids))
    for future in unfinished:
        with pytest.raises(CancelledError):
            future.result()


def detach(_held):
    """The ids of a child in a session of its own, of a daemon, and of the daemon's own child."""
    child = os.posix_spawnp("sleep", ["sleep", "1000"], {}, setsid=True)
    daemon = ["sh", "-c", "(sleep 1000 >&- & echo $!; exec sleep 1000 >&-) & echo $!"]
    started = subprocess.run(daemon, stdout=subprocess.PIPE, start_new_session=True)
    return [child, *map(int, started.stdout.split())]


@linux_only
@pytest.mark.parametrize("fork", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ((signal.raise_signal, signal.SIGTERM), "SIGTERM"),
        ((os._exit, 3), "exited with code 3"),
        ((os.killpg, 0, signal.SIGKILL), "SIGKILL"),
        ((time.sleep, 1000), "no answer"),
    ],
    ids=["crash", "exit", "group killed", "timeout"],
)
def test_no_daemon_is_left_once_a_call_has_failed(ending, error, fork):
    with Isolated(str, fork) as process:
        pids = process.call(detach)
        with pytest.raises((Crashed, TimedOut), match=error):
            process.call(run, *ending, timeout=0.1 if error == "no answer" else 100)
        assert len(pids) == 3 and not any(Path(f"/proc/{pid}").exists() for pid in pids)


@linux_only
def test_no_daemon_outlives_a_killed_script_whose_fork_lives_on():
    script = """
import os, sys
from irtest.isolation.process import Isolated
from tests.isolation.test_process import detach, run
process = Isolated(str, fork=True)
print(process.call(run, os.getpid), *process.call(detach), flush=True)
if not os.fork():
    os.setsid()
    print(flush=True)
os.read(int(sys.argv[1]), 1)
"""
    reader, writer = os.pipe()
    command = [sys.executable, "-c", script, str(reader)]
    options = {"cwd": Path(__file__).parents[2], "pass_fds": [reader], "start_new_session": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as parent:
        pids = list(map(int, parent.stdout.readline().split()))
        parent.stdout.readline()
        os.killpg(parent.pid, signal.SIGKILL)
    try:
        assert len(pids) == 4 and all(map(has_ended, pids))
    finally:
        os.close(reader)
        os.close(writer)


@linux_only
@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), signal.SIGKILL)", "pass"])
def test_the_process_ends_with_its_script_and_does_not_rerun_it(ending):
    script = f"""
import os, signal, threading, time
from irtest.isolation.process import Isolated
from tests.isolation.test_process import run
process = Isolated(str)
print(process.call(run, os.getpid), flush=True)
threading.Thread(target=process.call, args=(run, time.sleep, 1000), daemon=True).start()
{ending}
"""
    command, root = [sys.executable, "-"], Path(__file__).parents[2]
    done = subprocess.run(command, input=script, capture_output=True, text=True, cwd=root)
    assert has_ended(int(done.stdout))
