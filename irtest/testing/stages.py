"""Runs one pass on a copy of a model, and holds the pass to account for the result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from attrs import evolve, frozen

from irtest.compare.report import Report
from irtest.comparison import diff
from irtest.frontends import frontend_of_source, is_traced, load
from irtest.io.onnx_objects import is_a
from irtest.ir import Error, Module, structural_diff
from irtest.passes import Pass, resolve
from irtest.testing.assertions import CheckFailed, hide_from_pytest, structure_text
from irtest.testing.model_adapters import ModelAdapter, adapter_of, as_ir_model, in_memory
from irtest.testing.pass_objects import Returned, name_of

__tracebackhide__ = hide_from_pytest


@frozen(eq=False)
class Version:
    """A model at one point on its way, both as the user has it and lowered."""

    model: Any
    module: Module
    example_inputs: Any = None

    @classmethod
    def of(cls, model: Any, example_inputs: Any = None) -> Version:
        return cls(model, load(model, example_inputs), example_inputs)

    @cached_property
    def native(self) -> Any:
        return in_memory(self.model)

    @cached_property
    def kind(self) -> ModelAdapter:
        return adapter_of(self.native, self.example_inputs)

    def lowered(self) -> Version:
        return evolve(self, model=self.module)

    def diff(self, other: Version, options: Mapping[str, Any]) -> Report:
        # Another runtime is to run the model itself, and not our translation of it.
        elsewhere = options.get("runtime") not in (None, "numpy")
        a, b = (version._compared(options) for version in (self, other))
        return diff(a, other.model if elsewhere else b, **options)

    def difference(self, new: Version) -> str | None:
        """How two versions differ in more than names, in the IR or in their own terms."""
        structure = structural_diff(self.module, new.module)
        if not structure.equal:
            return structure_text(structure)
        if lines := self.outline_difference(new):
            return "\n".join(lines)
        alike = self.kind.spelling(self.native) == new.kind.spelling(new.native)
        return None if alike else "  the two are spelled differently"

    def outline_difference(self, new: Version) -> list[str]:
        before, after = self.kind.outline(self.native), new.kind.outline(new.native)
        sides = (("-", before - after), ("+", after - before))
        return [f"  {sign} {count} x {op}" for sign, extra in sides for op, count in extra.items()]

    def _compared(self, options: Mapping[str, Any]) -> Any:
        """A comparison traces at more sizes than `module` has. Gradients need the source too.

        The IR keeps no detach and no custom backward.
        """
        if is_traced(self.model, self.example_inputs):
            return self.model
        if not options.get("grad"):
            return self.module
        frontend = frontend_of_source(self.model, self.example_inputs)
        return self.model if frontend in ("torch", "tensorflow") else self.module


@frozen(eq=False)
class PassStage:
    """One pass or route, and how a failure speaks of it."""

    transform: Callable[..., Any]
    name: str
    title: str

    def failure(self, problem: str) -> CheckFailed:
        return CheckFailed(f"{self.title} {problem}", stage=self.name)

    @contextmanager
    def blamed(self, problem: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            text = f"{problem} {type(error).__name__}: {error}".removesuffix(": ")
            raise self.failure(text) from error

    def given(self, version: Version) -> Version:
        """Our own passes take the IR, and those of onnx-ir and onnxscript an `onnx_ir.Model`."""
        if isinstance(self.transform, Pass):
            return version.lowered()
        if is_a(self.transform, "onnx_ir", "PassBase") and is_a(
            version.native, "onnx", "ModelProto"
        ):
            return evolve(version, model=as_ir_model(version.native))
        return version

    def run(self, version: Version) -> Version:
        version = self.given(version)
        kind = version.kind
        copy = kind.copy(version.native)
        with self.blamed("raised"):
            returned = self.transform(copy)
        with self.blamed("returned a model that is not well formed:"):
            parts, is_report = Returned.of(returned, copy)
            found = (kind.as_result(part, copy) for part in parts)
            made = [model for model in found if model is not None]
            results = [_checked(x, version) for x in made or [kind.as_result(copy, copy)]]
        # Where a model cannot be edited in place, `None` is a forgotten `return`.
        is_plain = len(made) == 1 or (not made and is_report and kind.can_be_edited)
        changed = (x for x in results if is_plain or version.difference(x) is not None)
        if (after := next(changed, results[0] if made else None)) is None:
            other = next(iter(parts), returned)
            what = "None" if other is None else f"a {type(other).__name__}"
            raise self.failure(f"returned {what}, and not a {type(version.native).__name__}")
        return after


def _checked(result: Any, original: Version) -> Version:
    if flaw := original.kind.flaw(result, original.native):
        raise flaw
    return Version.of(result, original.example_inputs)


def pass_stages(passes: Any) -> list[PassStage]:
    """The stages for a function, a name, names with commas between them, or a list of any."""
    transforms = list(_flattened(passes))
    stages = []
    for at, transform in enumerate(transforms, 1):
        name = name_of(transform)
        place = f" ({at} of {len(transforms)})" if len(transforms) > 1 else ""
        stages.append(PassStage(transform, name, f"pass {name}{place}"))
    return stages


def _flattened(passes: Any) -> Iterator[Callable[..., Any]]:
    if isinstance(passes, str):
        yield from (resolve(name) for name in passes.split(",") if name.strip())
    elif is_a(passes, "onnxscript", "RewriteRuleSet") or is_a(passes, "onnxscript", "RewriteRule"):
        from onnxscript.rewriter import RewritePass

        yield RewritePass(passes if hasattr(passes, "rules") else [passes])
    elif callable(passes):
        yield passes
    elif isinstance(passes, Iterable):
        for item in passes:
            yield from _flattened(item)
    else:
        raise Error(f"expected a pass, its name or a list of them, found {passes!r:.80}")
