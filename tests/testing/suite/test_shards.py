import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irtest
from irtest.testing.suite.shards import Shard, read_times, write_times

TIMES = st.dictionaries(st.text("abcd", max_size=3), st.floats(0, 100))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(TIMES, st.lists(st.text("abcd", max_size=3)), st.integers(1, 9))
def test_shards_cover_each_name_once_in_any_order(times, names, total):
    shares = [Shard(number, total).share(names, times) for number in range(1, total + 1)]
    assert sorted(name for share in shares for name in share) == sorted(set(names))
    assert Shard(1, total).share(reversed(names), times) == shares[0]


def test_shards_are_balanced_by_time_and_else_by_count():
    times = {"a": 1, "b": 1, "c": 9, "d": 3, "e": 4}
    assert Shard(1, 2).share("abcde", times) == {"c"}
    assert len(Shard(1, 2).share("abcd", {})) == 2
    assert len(Shard(1, 2).share("abcd", dict.fromkeys("abcd", 0))) == 2


@pytest.mark.parametrize("text", ["0/2", "3/2", "1/0", "1", "a/b", "-1/2", ""])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(irtest.Error, match="such as 1/2"):
        Shard.parse(text)


def test_times_of_version_1_stay_readable_and_later_files_win(tmp_path):
    (tmp_path / "old.json").write_text('{"version": 1, "seconds": {"s::a": 1.5, "s::b": 2}}')
    write_times(tmp_path / "new.json", {"s::b": 7.0})
    paths = [tmp_path / name for name in ("old.json", "new.json", "not yet.json")]
    assert read_times(paths) == {"s::a": 1.5, "s::b": 7}


@pytest.mark.parametrize("time", ["Infinity", "1e308", "1" + "0" * 400], ids=range(3))
def test_a_time_that_no_test_can_have_taken_is_refused(tmp_path, time):
    (tmp_path / "times.json").write_text(f'{{"version": 1, "seconds": {{"s::a": {time}}}}}')
    with pytest.raises(irtest.Error, match="s::a: expected a time in seconds"):
        read_times([tmp_path / "times.json"])
