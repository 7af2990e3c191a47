import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from irtest import ops
from irtest.base import free_memory
from irtest.ir import Error, LimitExceeded, limits

MEGABYTE = np.ones(250_000, np.float32)


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("max_trips", 7, 7),
        ("max_trips", "2M", 2_000_000),
        ("max_trips", "1,500,000", 1_500_000),
        ("max_elements", "1e12", 10**12),
        ("max_elements", 4e9, 4 * 10**9),
        ("max_elements", np.int64(5), 5),
        ("max_memory", "32GB", 32 * 10**9),
        ("max_memory", "1.5 GiB", 3 * 2**29),
        ("max_memory", "512m", 512 * 10**6),
    ],
)
def test_limits_are_read_as_people_write_them(name, written, meant):
    assert limits.read(name, written) == meant


@pytest.mark.parametrize(
    ("name", "written"),
    [
        *(("max_trips", bad) for bad in (0, -1, "-1", "many", "", True, "2GB", float("nan"), [1])),
        ("max_trips", "9" * 400),
        ("max_memory", "1,5GB"),
        ("max_memory", 32),
        ("max_nesting", 1000),
    ],
)
def test_a_bad_limit_is_refused_with_an_example(name, written):
    with pytest.raises(Error, match=f"{name} must be .*such as"):
        limits.read(name, written)


def test_a_block_changes_only_the_limits_that_it_names_and_restores_them():
    usual = limits.current()
    with limits.applied(max_trips=5), limits.applied(max_nesting=3, max_trips=None):
        assert limits.current() == limits.Limits(max_trips=5, max_nesting=3)
    assert limits.current() == usual


def test_each_thread_has_its_own_limits():
    together = threading.Barrier(2)

    def seen(trips):
        with limits.applied(max_trips=trips):
            together.wait()
            found = limits.current().max_trips
            together.wait()
            return found

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(seen, [5, 6])) == [5, 6]


def test_tensors_count_while_they_live():
    with limits.applied(max_memory="3.5MB"):
        kept = [ops.negative(MEGABYTE) for _ in range(3)]
        with pytest.raises(LimitExceeded, match=r"to 4 MB, past 3\.5 MB; raise --max-memory"):
            ops.negative(MEGABYTE)
        kept.pop()
        for _ in range(10):
            ops.negative(MEGABYTE)


def test_views_and_weights_take_no_memory():
    weight = np.ones(10**6, np.float32)
    weight.flags.writeable = False
    with limits.applied(max_memory="1.5MB"):
        made = ops.negative(MEGABYTE)
        views = [ops.reshape(x, np.array([2, -1])) for x in (made, made, weight)]
    assert all(view.base is not None for view in views)


def test_a_view_keeps_its_tensor_counted():
    with limits.applied(max_memory="1.5MB"):
        view = ops.reshape(ops.negative(MEGABYTE), np.array([2, -1]))
        with pytest.raises(LimitExceeded):
            ops.negative(view)


def test_what_the_machine_lacks_is_refused_whatever_the_limit(monkeypatch):
    monkeypatch.setattr(free_memory, "free_memory", lambda: 10**9)
    with limits.applied(max_memory="1TB"), pytest.raises(LimitExceeded, match="has 1 GB free"):
        ops.tile(MEGABYTE, np.array([2000]))
