"""`OpTest`: a base class for the tests of an op, which insists on a gradient check."""

from __future__ import annotations

import atexit
import inspect
import sys
import unittest
from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from irtest.base.errors import Error
from irtest.testing.assertions import CheckFailed, hide_from_pytest
from irtest.testing.gradients import ON_CHECK, check_grad
from irtest.testing.op_test_tally import Tally
from irtest.testing.op_test_target import OpUnderTest

if TYPE_CHECKING:
    from irtest.gradients import GradReport

__tracebackhide__ = hide_from_pytest

C = TypeVar("C", bound=type)

_REASON = "_irtest_skip_check_grad"

_TALLIES: WeakKeyDictionary[type, Tally] = WeakKeyDictionary()
_WATCHED: WeakSet[type] = WeakSet()
"""The classes that will be judged at their teardown."""
_SKIPPED: dict[str, None] = {}


def skip_check_grad(reason: str | None = None) -> Callable[[C], C]:
    """Excuse an `OpTest` class from checking its gradient. The run's summary lists the reason."""
    if not isinstance(reason, str) or not reason.strip():
        raise _MissingReason('skip_check_grad needs a reason: @skip_check_grad(reason="why")')

    def mark(cls: C) -> C:
        if not (isinstance(cls, type) and issubclass(cls, OpTest)):
            raise Error(f"skip_check_grad marks a subclass of OpTest, not {cls!r:.60}")
        setattr(cls, _REASON, " ".join(reason.split()))
        return cls

    return mark


class _MissingReason(Error, TypeError, ValueError):
    """Also a TypeError and a ValueError, as Python raises for a missing or empty argument."""


def tally_of(cls: type | None) -> Tally | None:
    """What the tests of a class have done in this process, if it is an `OpTest`."""
    return None if cls is None else _TALLIES.get(cls)


def take_skipped() -> list[str]:
    """A line for each excused class that has run since the last call."""
    lines = list(_SKIPPED)
    _SKIPPED.clear()
    return lines


@atexit.register
def _print_skipped() -> None:
    """Lists the excused classes at exit, unless the pytest plugin has done so."""
    if lines := take_skipped():
        print("gradient checks skipped:", *lines, sep="\n  ", file=sys.stderr)


class OpTest(unittest.TestCase):
    """Set `op` and `inputs`, and call `check_output` and `check_grad` from the tests.

    A class fails if all its tests have run and none called `check_grad`, unless the op has no
    gradient, no input is a float, or the class is marked with `skip_check_grad`.
    """

    op: ClassVar[Any] = None
    """The name of an op, a model, a torch function, or a NumPy function with `grad`."""
    inputs: ClassVar[Any] = None
    attrs: ClassVar[Mapping[str, Any]] = {}
    """The attributes of an op that is given by name."""
    grad: ClassVar[Any] = None
    """`grad(cotangent, *inputs)`, unless the function holds it as an attribute of its own."""

    def check_output(
        self, expected: Any, *, rtol: float | None = None, atol: float | None = None
    ) -> None:
        """Fail unless the op gives `expected`: arrays, or a function of the inputs."""
        self._target().check_output(expected, rtol, atol)
        # A test may go through several ops or dtypes, of which the last has no gradient.
        self._note_debt()

    def check_grad(self, **options: Any) -> GradReport:
        """Fail unless the gradient is right. The options are those of `irtest.check_grad`."""
        self._tally().note_check()
        target = self._target()
        given = {"inputs": target.inputs, "grad": target.grad, **options}
        return check_grad(target.source, **given)

    def run(self, result: Any = None) -> Any:
        # The rule lives here, as people override setUpClass and tearDownClass without super().
        cls, tally, name = type(self), self._tally(), self._testMethodName
        if cls not in _WATCHED:
            _WATCHED.add(cls)
            cls.addClassCleanup(cls._require_check_grad)
        if (reason := getattr(cls, _REASON, None)) is not None:
            _SKIPPED[f"{cls.__module__}.{cls.__qualname__}: {reason}"] = None
        test = getattr(self, name)
        if inspect.iscoroutinefunction(test):
            return super().run(result)

        @wraps(test)
        def counted() -> Any:
            answer = test()
            tally.ran.add(name)
            self._note_debt()
            return answer

        setattr(self, name, counted)
        token = ON_CHECK.set(tally.note_check)
        try:
            return super().run(result)
        finally:
            ON_CHECK.reset(token)
            setattr(self, name, test)

    @classmethod
    def _tally(cls) -> Tally:
        if cls not in _TALLIES:
            _TALLIES[cls] = Tally(cls.__name__, [*unittest.TestLoader().getTestCaseNames(cls)])
        return _TALLIES[cls]

    @classmethod
    def _require_check_grad(cls) -> None:
        _WATCHED.discard(cls)
        if cls._tally().is_complete and (complaint := _TALLIES.pop(cls).complaint):
            raise CheckFailed(complaint)

    def _note_debt(self) -> None:
        tally = self._tally()
        if not (tally.owed or tally.checked or hasattr(self, _REASON)):
            tally.owed = self._has_gradient()

    def _has_gradient(self) -> bool:
        try:
            return self._target().has_gradient
        except Error:
            return True

    def _target(self) -> OpUnderTest:
        name = type(self).__name__
        if (op := self._unbound("op")) is None:
            raise Error(f"{name} needs `op`: the name of an op, a model, or a function")
        return OpUnderTest(op, self.inputs, self.attrs, self._unbound("grad"))

    def _unbound(self, name: str) -> Any:
        """A function in a class body, even np.dot, is a method only if it asks for `self`."""
        found = inspect.getattr_static(self, name)
        is_method = inspect.isfunction(found) and found.__code__.co_varnames[:1] == ("self",)
        is_plain = callable(found) and not is_method and not isinstance(found, staticmethod)
        return found if is_plain else getattr(self, name)
