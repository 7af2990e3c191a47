"""The examples in docs/ir.md."""

import re
from pathlib import Path

import pytest

from irtest.ir import parse
from irtest.ir.dtypes import SHORT_NAMES

PAGE = (Path(__file__).parents[2] / "docs" / "ir.md").read_text("utf-8")


def first_column(heading):
    """The code in the first column of the table under this heading."""
    rows = PAGE.partition(f"| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    assert rows
    return [code for row in rows for code in re.findall("`(.*?)`", row.split("|")[1])]


@pytest.mark.parametrize("constant", first_column("Text"))
def test_constants(constant):
    assert parse(f"def main():\n    return {constant}").main.result.type.is_static


@pytest.mark.parametrize("type_", first_column("Type"))
def test_types(type_):
    assert f"y: {type_}" in str(parse(f"def main(x: f32[n], y: {type_}):\n    return y"))


def test_the_float_dtypes_are_all_listed():
    assert all(f"`{name}`" in PAGE for name in SHORT_NAMES.values() if name[0] not in "iu")
