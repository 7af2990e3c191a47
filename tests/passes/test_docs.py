"""The reference names every pass."""

from pathlib import Path

from irtest.passes import BUILT_IN

PAGE = (Path(__file__).parents[2] / "docs" / "passes.md").read_text(encoding="utf-8")


def test_every_pass_is_listed():
    assert [name for name in BUILT_IN if f"`{name}`" not in PAGE] == []
