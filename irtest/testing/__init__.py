"""Assertions for tests. Nothing but the verdict `equivalent` passes any of them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

# Names load on first use, since the pytest plugin below this package loads in every pytest run.
_HOMES = {
    "assertions": ("CheckFailed", "assert_equivalent", "assert_structural_equal"),
    "gradients": ("check_grad",),
    "instruments": ("CheckSemantics",),
    "op_test": ("OpTest", "skip_check_grad"),
    "passes": ("check_pass",),
    "roundtrip": ("assert_roundtrip",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
