"""Connects the hooks of the lower layers. Each imports on first use, as NumPy is slow to load."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irtest.base import hooks


def _load_ops() -> None:
    import irtest.ops  # noqa: F401


def _opaque_runner(home: str) -> Callable[..., tuple[Any, ...]] | None:
    """A closed table, so that no file can make us import a module of its choosing."""
    match home:
        case "onnx":
            from irtest.frontends.onnx.opaque import run
        case "python":
            from irtest.frontends.onnx.private_ops import run
        case "tensorflow":
            from irtest.frontends.tensorflow.opaque import run
        case "torch":
            from irtest.frontends.torch.opaque import run
        case "tvm":
            from irtest.frontends.relax.opaque import run
        case _:
            return None
    return run


def _module_text(module: Any) -> str:
    from irtest.ir.text.printer import print_module

    return print_module(module)


def _report_text(report: Any) -> str:
    from irtest.views.text import report_text

    return report_text(report)


def _precision_text(report: Any) -> str:
    from irtest.views.precision import precision_lines

    return "\n".join(text for _, text in precision_lines(report))


def connect() -> None:
    hooks.load_ops, hooks.opaque_runner = _load_ops, _opaque_runner
    hooks.module_text, hooks.report_text = _module_text, _report_text
    hooks.precision_text = _precision_text
