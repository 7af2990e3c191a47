"""The file of accepted differences."""

import pytest

from irtest import Error
from irtest.testing.monitor.accepted import Entry, read_accepted, update_accepted
from irtest.testing.monitor.rulings import PassCall

VERSION_1 = """version = 1

[[accepted]]  # A whole pass.
pass = "ToHalf"
reason = "lossy on purpose"

[[accepted]]
test = "tests/test_pad.py::test_pool"
pass = "fuse_pad"
call = 2
change = "-Pad"
reason = "issue 12"
"""


def call(test="tests/test_pad.py::test_pool[1d]", name="fuse_pad", number=2, change="-Pad"):
    return PassCall(test, name, number, "", "different", 'a "reason"\n', change)


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "accepted.toml").write_text(VERSION_1)
    return path


@pytest.mark.parametrize(
    ("found", "covered"),
    [
        (call(), True),
        (call(name="ToHalf", test="other.py::test", number=9), True),
        (call(test="tests/test_pad.py::test_pooling"), False),
        (call(number=1), False),
        (call(change="-Pad -Relu"), False),
    ],
)
def test_an_entry_covers_the_calls_that_fit_all_it_states(file, found, covered):
    assert any(entry.covers(found) for entry in read_accepted(file)) == covered


def test_a_file_without_a_final_line_break_can_be_added_to(file):
    file.write_text(VERSION_1.rstrip())
    update_accepted(file, [], [call(name="new")])
    assert [entry.name for entry in read_accepted(file)] == ["ToHalf", "fuse_pad", "new"]


def test_an_update_keeps_what_the_user_wrote(file):
    first, second = read_accepted(file)
    update_accepted(file, [second], [new := call(test='t.py::t["é"]')])
    assert read_accepted(file) == [first, Entry(new.name, new.reason, new.test, 2, "-Pad")]
    assert "# A whole pass." in file.read_text("utf-8")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "upgrade irtest"),
        ('reason = "issue 12"', "", "'reason' is missing"),
        ("call = 2", "cal = 2", "line 10.*did you mean 'call'"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(file, old, new, message):
    file.write_text(text := VERSION_1.replace(old, new))
    with pytest.raises(Error, match=message):
        update_accepted(file, [], [call()])
    assert file.read_text() == text
