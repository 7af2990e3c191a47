"""irtest tells whether two tensor graphs compute the same function.

PYTEST_DONT_REWRITE keeps pytest from warning that it found its plugin already imported.
"""

from __future__ import annotations

from importlib import import_module
from threading import RLock
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irtest.codegen import compile, emit, to_onnx
    from irtest.compare import Report, diff
    from irtest.frontends import load
    from irtest.ir import Error, Module, parse
    from irtest.testing import (
        OpTest,
        assert_equivalent,
        assert_roundtrip,
        assert_structural_equal,
        check_grad,
        check_pass,
        skip_check_grad,
    )

__version__ = "0.1.0"

__all__ = [
    "Error",
    "Module",
    "OpTest",
    "Report",
    "assert_equivalent",
    "assert_roundtrip",
    "assert_structural_equal",
    "check_grad",
    "check_pass",
    "compile",
    "diff",
    "emit",
    "load",
    "parse",
    "skip_check_grad",
    "to_onnx",
]

# Names load on first use, so that `import irtest` and `irtest --help` do not pay for NumPy.
_HOMES = {
    "ir": ("Error", "Module", "parse"),
    "frontends": ("load",),
    "codegen": ("compile", "emit", "to_onnx"),
    "compare": ("Report", "diff"),
    "testing": (
        "OpTest",
        "assert_equivalent",
        "assert_roundtrip",
        "assert_structural_equal",
        "check_grad",
        "check_pass",
        "skip_check_grad",
    ),
}

# Two threads that load different names would otherwise take import locks in opposite orders.
_LOADING = RLock()


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            with _LOADING:
                return getattr(import_module(f"irtest.{home}"), name)
    raise AttributeError(f"module 'irtest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
