"""Assertions for tests. Nothing but the verdict `equivalent` passes any of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from irtest.base.lazy import lazy_exports

if TYPE_CHECKING:
    from irtest.testing.assertions import CheckFailed, assert_equivalent, assert_structural_equal
    from irtest.testing.gradients import check_grad
    from irtest.testing.instruments import CheckSemantics
    from irtest.testing.op_test import OpTest, skip_check_grad
    from irtest.testing.passes import check_pass
    from irtest.testing.roundtrip import assert_roundtrip

__all__ = [
    "CheckFailed",
    "CheckSemantics",
    "OpTest",
    "assert_equivalent",
    "assert_roundtrip",
    "assert_structural_equal",
    "check_grad",
    "check_pass",
    "skip_check_grad",
]

# The plugin below this package loads in every run of pytest.
_HOMES = {
    "assertions": "CheckFailed assert_equivalent assert_structural_equal",
    "gradients": "check_grad",
    "instruments": "CheckSemantics",
    "op_test": "OpTest skip_check_grad",
    "passes": "check_pass",
    "roundtrip": "assert_roundtrip",
}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
