import pytest

from irtest.ir.op import registry
from tests.ops import reference


@pytest.mark.parametrize("page", reference.PAGES)
def test_the_generated_tables_are_current(page):
    found = (reference.DOCS / page).read_text("utf-8")
    assert found == reference.current_text(page), "run `python -m tests.ops.reference`"


def test_the_reference_lists_every_standard_op():
    text = reference.op_reference()
    standard = [op for op in registry().values() if op.kernel.__module__.startswith("irtest.ops")]
    assert [text.count(f"| `{op.name}(") for op in standard] == [1] * len(standard)
