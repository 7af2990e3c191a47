"""The reference runs, and names every pass."""

import re
from pathlib import Path

from irtest.passes import BUILT_IN

PAGE = (Path(__file__).parents[2] / "docs" / "passes.md").read_text(encoding="utf-8")


def test_the_examples_run(capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), {})
    printed = capsys.readouterr()
    assert "multiply(x, 0.25)" in printed.out
    assert "fuse_elementwise: changed" in printed.err


def test_every_pass_is_listed():
    assert [name for name in BUILT_IN if f"`{name}`" not in PAGE] == []
