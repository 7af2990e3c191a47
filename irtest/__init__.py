"""irtest tells whether two tensor graphs compute the same function.

PYTEST_DONT_REWRITE keeps pytest from warning that it found its plugin already imported.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from irtest import wiring
from irtest.base.lazy import lazy_exports

if TYPE_CHECKING:
    from irtest.codegen import compile, emit, to_onnx
    from irtest.compare import Report
    from irtest.comparison import diff
    from irtest.definitions import define_op
    from irtest.frontends import load
    from irtest.ir import Error, Module, parse
    from irtest.lossy import precision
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
    "define_op",
    "diff",
    "emit",
    "load",
    "parse",
    "precision",
    "skip_check_grad",
    "to_onnx",
]

# `import irtest` and `irtest --help` must not pay for NumPy.
_HOMES = {
    "codegen": "compile emit to_onnx",
    "compare": "Report",
    "comparison": "diff",
    "definitions": "define_op",
    "frontends": "load",
    "ir": "Error Module parse",
    "lossy": "precision",
    "testing": "OpTest assert_equivalent assert_roundtrip assert_structural_equal check_grad "
    "check_pass skip_check_grad",
}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)

wiring.connect()
