import pytest

import irtest
from irtest.testing.suite.disabled import enabled_issues, platforms_here, read_disabled

VERSION_1 = """\
version = 1

[[disabled]]
name = "test_resize"
platforms = ["Darwin", "CUDA"]
reason = "hangs"
issue = "https://example.org/team/compiler/issues/12"
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "off").write_text(text, encoding, newline="\r\n")
    return read_disabled(tmp_path / "off")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_entry_holds_on_its_platforms_until_its_issue_is_enabled(tmp_path, encoding):
    (entry,) = read(tmp_path, VERSION_1, encoding)
    assert entry.holds(platforms_here(["MacOS"]), {"1", "120"})
    assert entry.holds({"linux", "cuda"}, ())
    assert not entry.holds({"linux", "x86_64"}, ())
    assert not entry.holds({"cuda"}, {"12"})


@pytest.mark.parametrize(
    ("text", "issues"),
    [
        ("12", {"12"}),
        ("#12, 13", {"12", "13"}),
        ("GPU-7", {"gpu-7"}),
        ("https://example.org/a/b/issues/12", {"12"}),
        ("Speed up resize\n\nFixes #12, closes: #13 and RESOLVED GPU-7.", {"12", "13", "gpu-7"}),
        ("fix https://example.org/a/b/issues/12", {"12"}),
        ("Fixes team/compiler#12", {"12"}),
        ("See #12. This fixes 3 typos and prefixes #4", set()),
        ("", set()),
    ],
)
def test_issues_are_named_or_said_to_be_fixed(text, issues):
    assert enabled_issues([text]) == issues


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            'reason = "hangs"',
            "",
            r"line 4, disabled 1 \(test_resize\): the key 'reason' is missing",
        ),
        ('"hangs"', '""', "expected the reason"),
        ("platforms", "platform", "did you mean 'platforms'"),
        ("Darwin", "Windws", "did you mean 'windows'"),
        ("version = 1", "version = 2", "upgrade irtest"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, old, new, message):
    with pytest.raises(irtest.Error, match=message):
        read(tmp_path, VERSION_1.replace(old, new))
