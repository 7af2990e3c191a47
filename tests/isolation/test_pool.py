import ctypes
import os
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path

import pytest

from irtest.isolation.pool import Crashed, Pool, TimedOut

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


def test_the_pool_goes_on_after_each_way_to_fail():
    with Pool(1) as pool:
        segfault = pool.submit(ctypes.string_at, 0)
        quiet_exit = pool.submit(os._exit, 0)
        hang = pool.schedule(time.sleep, 1000, timeout=0.2)
        raises = pool.submit(int, "x")
        unpicklable = pool.submit(lambda: 1)
        own_timeout = pool.schedule(exec, "raise TimeoutError('mine')", timeout=100)
        fine = pool.submit(int, "11", base=2)
    assert segfault.exception().signal == "SIGSEGV"
    assert isinstance(quiet_exit.exception(), Crashed) and quiet_exit.exception().exitcode == 0
    assert isinstance(hang.exception(), TimedOut)
    assert isinstance(raises.exception(), ValueError)
    assert "pickle" in str(unpicklable.exception())
    assert type(own_timeout.exception()) is TimeoutError
    assert fine.result() == 3


def test_a_slow_initializer_is_not_a_hang():
    with Pool(1, timeout=1, initializer=partial(time.sleep, 1.5)) as pool:
        assert pool.submit(abs, -1).result() == 1


def test_a_task_raises_what_the_initializer_raised():
    with Pool(1, initializer=partial(__import__, "no_such_module")) as pool:
        assert isinstance(pool.submit(abs, -1).exception(), ModuleNotFoundError)


@linux_only
def test_no_grandchild_outlives_a_pool_that_is_killed():
    start = "__import__('subprocess').Popen(['sleep', '1000'], start_new_session={}).pid"
    pool = Pool(1)
    pids = [pool.submit(eval, start.format(detached)).result() for detached in (False, True)]
    unfinished = [pool.submit(time.sleep, 1000) for _ in range(2)]
    pool.kill()
    assert all(map(has_ended, pids))
    for future in unfinished:
        with pytest.raises(CancelledError):
            future.result()


@linux_only
def test_workers_end_with_a_script_that_is_killed_and_do_not_rerun_it():
    script = """
import os, signal, time
from irtest.isolation.pool import Pool
pool = Pool(1)
print(pool.submit(os.getpid).result(), flush=True)
pool.submit(time.sleep, 1000)
os.kill(os.getpid(), signal.SIGKILL)
"""
    done = subprocess.run([sys.executable, "-"], input=script, capture_output=True, text=True)
    assert has_ended(int(done.stdout))


def test_a_function_of_the_main_script_can_be_run(tmp_path):
    (tmp_path / "script.py").write_text("""
from irtest.isolation.pool import Pool
def answer():
    return 42
if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.submit(answer).result())
""")
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"]).strip() == b"42"
