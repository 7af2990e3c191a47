"""Passes with one fault each, and correct ones, to measure a fuzzer by.

A faulty pass has the name of the pair in tests/pairs that it is modelled on. On the command line it
is `benchmarks.faulty_passes.on_ir:NAME`, or `benchmarks.faulty_passes.on_onnx:NAME --format onnx`.
"""

from collections.abc import Callable
from typing import Any

from attrs import frozen

from benchmarks.faulty_passes import correct, on_ir, on_onnx, released


@frozen
class Subject:
    transform: Callable[[Any], Any]
    format: str
    target: str
    """What `irtest fuzz` calls it."""


def _subjects(module: Any, format: str, names: list[str]) -> dict[str, Subject]:
    return {n: Subject(getattr(module, n), format, f"{module.__name__}:{n}") for n in names}


FAULTY = {**_subjects(on_ir, "ir", on_ir.NAMES), **_subjects(on_onnx, "onnx", on_onnx.NAMES)}
RELEASED = _subjects(released, "onnx", released.NAMES)
CORRECT = {**_subjects(correct, "ir", correct.ON_IR), **_subjects(correct, "onnx", correct.ON_ONNX)}
