"""Passes, pipelines, and the loop that runs them past instruments."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TypeAlias, overload

from attrs import frozen

from irtest.ir import Error, Module
from irtest.ir.structure.equality import first_mismatch
from irtest.passes.rewriter import NotConverging

Transform: TypeAlias = Callable[[Module], Module]

MAX_ROUNDS = 32
"""How often something may run on the way to a fixed point."""


class Pass:
    """A named, pure function from module to module."""

    def __init__(self, transform: Transform, name: str = "") -> None:
        self._transform = transform
        self.__name__ = name or str(getattr(transform, "__name__", type(transform).__name__))
        self.__doc__ = inspect.getdoc(transform)

    def __call__(self, module: Module) -> Module:
        if not isinstance(module, Module):
            found = type(module).__name__
            raise Error(f"{self.__name__} takes a Module, not a {found}; use irtest.load first")
        return self._transform(module)

    def __repr__(self) -> str:
        return f"<pass {self.__name__}>"


class Pipeline(Pass):
    """Passes in a row, which may be pipelines; with `fixed_point`, until they change nothing."""

    def __init__(
        self,
        passes: Iterable[Transform],
        name: str = "",
        *,
        fixed_point: bool = False,
        doc: str = "",
    ) -> None:
        self.passes = tuple(map(as_pass, passes))
        self.fixed_point = fixed_point
        name = name or ",".join(item.__name__ for item in self.passes) or "nothing"
        super().__init__(lambda module: _Run(()).run(self, module, ()), name)
        self.__doc__ = doc


@overload
def module_pass(transform: Transform, /) -> Pass: ...
@overload
def module_pass(*, name: str) -> Callable[[Transform], Pass]: ...
def module_pass(
    transform: Transform | None = None, /, *, name: str = ""
) -> Pass | Callable[[Transform], Pass]:
    """Make a function from module to module a pass, called by its own name or by `name`."""
    if transform is None:
        return lambda decorated: Pass(decorated, name)
    return Pass(transform, name)


def as_pass(transform: Transform) -> Pass:
    if isinstance(transform, Pass):
        return transform
    if not callable(transform):
        raise Error(f"expected a pass or a function from module to module, found {transform!r:.80}")
    return Pass(transform)


@frozen(eq=False)
class Step:
    """One run of one pass."""

    name: str
    before: Module
    after: Module
    seconds: float
    pipelines: tuple[str, ...]
    """The pipelines around the pass, outermost first."""
    earlier: tuple[str, ...]
    """The passes that ran before it."""

    @cached_property
    def changed(self) -> bool:
        """Whether the module differs in more than names."""
        return differs(self.before, self.after)


def differs(before: Module, after: Module) -> bool:
    if before is after:
        return False
    return len(before.functions) != len(after.functions) or bool(first_mismatch(before, after))


class Instrument:
    """Watches a run of passes. Pipelines are opened: each pass inside them is a step.

    An `Error` from `after` is blamed on the pass. Anything else, such as an `AssertionError`, goes
    to the caller as it is.
    """

    def start(self, module: Module) -> None:
        """Called once, with the module that no pass has seen."""

    def before(self, name: str, module: Module) -> None:
        """Called before each pass."""

    def after(self, step: Step) -> None:
        """Called after each pass."""


class PassError(Error):
    """A pass raised, returned something that is no module, or broke an instrument's check."""

    def __init__(self, message: str, name: str, earlier: Sequence[str], module: Module) -> None:
        super().__init__(message)
        self.name = name
        self.earlier = tuple(earlier)
        """The passes that ran before it."""
        self.module = module
        """What the pass was given, which is all it takes to repeat the failure."""


class _Run:
    def __init__(self, instruments: Iterable[Instrument]) -> None:
        self.instruments = tuple(instruments)
        self._done: list[str] = []

    def run(self, item: Pass, module: Module, pipelines: tuple[str, ...]) -> Module:
        if not isinstance(item, Pipeline):
            return self._step(item, module, pipelines)
        for _ in range(MAX_ROUNDS):
            stages = [module]
            for inner in item.passes:
                module = self.run(inner, module, (*pipelines, item.__name__))
                stages += [module] * item.fixed_point
            if not item.fixed_point or not differs(stages[0], module):
                return module
        steps = zip(item.passes, stages, stages[1:], strict=False)
        busy = ", ".join(inner.__name__ for inner, old, new in steps if differs(old, new))
        raise NotConverging(
            f"{item.__name__} has no fixed point after {MAX_ROUNDS} rounds; still changing: {busy}"
        )

    def _step(self, item: Pass, module: Module, pipelines: tuple[str, ...]) -> Module:
        name, earlier = item.__name__, tuple(self._done)

        def failure(problem: str) -> PassError:
            inside = f" in {' > '.join(pipelines)}" if pipelines else ""
            history = f"after {', '.join(earlier)}" if earlier else "the first to run"
            return PassError(f"pass {name}{inside} ({history}) {problem}", name, earlier, module)

        for instrument in self.instruments:
            instrument.before(name, module)
        started = time.perf_counter()
        try:
            result = item(module)
        except Exception as error:
            kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
            raise failure(f"failed: {kind}{error}") from error
        if not isinstance(result, Module):
            raise failure(f"returned {type(result).__name__}; a pass must return the new Module")
        step = Step(name, module, result, time.perf_counter() - started, pipelines, earlier)
        for instrument in self.instruments:
            try:
                instrument.after(step)
            except Error as error:
                raise failure(f"gave a bad result: {error}") from error
        self._done.append(name)
        return result


def run_each(module: Module, passes: Iterable[Pass], instruments: Iterable[Instrument]) -> Module:
    if not isinstance(module, Module):
        raise Error(f"passes take a Module, not a {type(module).__name__}; use irtest.load first")
    run = _Run(instruments)
    for instrument in run.instruments:
        instrument.start(module)
    for item in passes:
        module = run.run(item, module, ())
    return module
