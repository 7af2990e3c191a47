"""`check_grad`: a gradient must agree with finite differences."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from irtest.gradients import GradReport, gradcheck
from irtest.testing.assertions import CheckFailed, hide_from_pytest

__tracebackhide__ = hide_from_pytest

ON_CHECK: ContextVar[Callable[[], None]] = ContextVar("on_check", default=lambda: None)
"""How the `OpTest` that is running hears of a check."""


class GradCheckFailed(CheckFailed):
    """A gradient is wrong, or could not be checked."""

    def __init__(self, message: str, grad_report: GradReport | None = None) -> None:
        super().__init__(message)
        self.grad_report = grad_report


def check_grad(
    fn_or_model: Any, inputs: Any = None, grad: Callable[..., Any] | None = None, **options: Any
) -> GradReport:
    """Fail unless a gradient agrees with finite differences, which are taken in float64.

    `fn_or_model` is a model, a torch function or module, or a NumPy function whose gradient is
    `grad(cotangent, *inputs)`. The options are `wrt`, `rtol`, `atol`, `seed`, `dims`, `ranges`,
    `example_inputs` and the limits.
    """
    ON_CHECK.get()()
    report = gradcheck(fn_or_model, inputs, grad, **options)
    if report.verdict != "passed":
        raise GradCheckFailed(f"{report.reason}\n{report}", report)
    return report
