"""Assertions for tests. Nothing but the verdict `equivalent` passes any of them."""

from irtest.testing.assertions import CheckFailed, assert_equivalent, assert_structural_equal
from irtest.testing.instruments import CheckSemantics
from irtest.testing.passes import check_pass
from irtest.testing.roundtrip import assert_roundtrip

__all__ = [
    "CheckFailed",
    "CheckSemantics",
    "assert_equivalent",
    "assert_roundtrip",
    "assert_structural_equal",
    "check_pass",
]
