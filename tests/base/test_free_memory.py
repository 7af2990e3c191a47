import math
import sys

import pytest

from irtest.base.free_memory import free_memory

MACHINE = {"proc/meminfo": "MemTotal:  9000 kB\nMemAvailable:  8000 kB\nHugePages_Free: 0\n"}


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, math.inf),
        (MACHINE, 8000 * 1024),
        (
            {
                **MACHINE,
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max\n",
                "sys/fs/cgroup/job/memory.max": "5000\n",
                "sys/fs/cgroup/job/memory.stat": "anon 1000\nfile 3000\nshmem 500\n",
            },
            3500,
        ),
        (
            {
                **MACHINE,
                "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/as-the-host-sees-it\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n",
                "sys/fs/cgroup/memory/memory.stat": "total_cache 3000\ntotal_rss 1000\n",
            },
            4000,
        ),
    ],
    ids=["unknown", "bare", "cgroup 2", "cgroup 1"],
)
def test_the_tightest_bound_counts_and_caches_do_not(tmp_path, files, free):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_memory(tmp_path) == free


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says")
def test_this_machine_says_what_it_has():
    assert 10**7 < free_memory() < math.inf
