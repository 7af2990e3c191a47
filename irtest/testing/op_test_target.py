"""What an `OpTest` tests, and the check of its outputs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from irtest.arrays.samples import as_array
from irtest.compare.options import Options
from irtest.gradients.functions import named_arguments
from irtest.gradients.models import ModelSubject
from irtest.gradients.report import subscripted
from irtest.gradients.sources import is_numpy_function, subjects_of
from irtest.gradients.subject import NoGradientHere, Subject
from irtest.ir import Builder, Constant, Error, Op, TensorType
from irtest.ir.dtypes import Array, float_format, holds_floats, name_of
from irtest.ir.op import NO_RULE, NoGradient, Structure, lookup
from irtest.testing.assertions import CheckFailed, hide_from_pytest

__tracebackhide__ = hide_from_pytest

_RELATIVE_ULPS, _ABSOLUTE_ULPS, _NARROW_ULPS = 64, 8, 4


class OpUnderTest:
    """`source`, `inputs` and `grad` are as `check_grad` takes them."""

    def __init__(self, op: Any, inputs: Any, attrs: Mapping[str, Any], grad: Any) -> None:
        is_name = isinstance(op, str) and op.isidentifier() and not Path(op).is_file()
        self.op: Op | None = lookup(op) if is_name else op if isinstance(op, Op) else None
        self.source, self.inputs, self.grad = op, inputs, grad
        self._operands: list[Array] | None = None
        if self.op is not None:
            self._one_call(self.op, attrs)
        elif attrs:
            raise Error("`attrs` are for an op that is given by name")

    def _one_call(self, op: Op, attrs: Mapping[str, Any]) -> None:
        if self.inputs is None:
            sample = next(iter(op.samples(np.random.default_rng(0))), None)
            if sample is None:
                raise Error(f"{op.name} has no samples, so its test needs `inputs`")
            self.inputs, attrs = sample.operands, {**sample.attrs, **attrs}
        given = named_arguments(op.kernel, self.inputs)
        arrays = {name: as_array(item, name) for name, item in given.items()}
        self._operands = list(arrays.values())
        if self.grad is not None:
            # The user's gradient is to be checked, and not the op's rule.
            self.source = lambda *operands: op(*operands, **attrs)
            self.inputs = tuple(self._operands)
            return
        builder, self.inputs = Builder(), {}
        operands: list[Any] = []
        for at, (name, array) in enumerate(arrays.items()):
            if isinstance(op.domains.get(at), Structure):
                operands.append(Constant(array.copy()))
            else:
                operands.append(builder.param(name, TensorType(name_of(array.dtype), array.shape)))
                self.inputs[name] = array
        builder.function(builder.call(op, *operands, **attrs))
        self.source = builder.module()

    def _subjects(self) -> list[Subject]:
        """A NumPy function that brings no gradient still has outputs to check."""
        lacks_grad = self.grad is None and is_numpy_function(self.source, self.inputs)
        grad = (lambda *_: None) if lacks_grad else self.grad
        return subjects_of(self.source, grad, Options(inputs=self.inputs))

    @property
    def has_gradient(self) -> bool:
        if self.op is not None and self.grad is None and isinstance(self.op.grad, NoGradient):
            # An op whose gradient rule is merely missing still owes a check.
            takes_floats = any(holds_floats(x.dtype) for x in self._operands or ())
            return self.op.grad is NO_RULE and takes_floats
        return any(map(_has_gradient, self._subjects()))

    def check_output(self, expected: Any, rtol: float | None, atol: float | None) -> None:
        for subject in self._subjects():
            with np.errstate(all="ignore"):
                found = subject.as_declared()
                wanted = expected
                if callable(expected):
                    operands = self._operands or subject.arguments()
                    wanted = expected(
                        *(x.copy() if isinstance(x, np.ndarray) else x for x in operands)
                    )
                _compare(found, _as_outputs(wanted, len(found)), rtol, atol)


def _has_gradient(subject: Subject) -> bool:
    if not subject.wrt:
        return False
    with np.errstate(all="ignore"):
        if not any(holds_floats(y.dtype) for y in subject.as_declared()):
            return False
    try:
        return not isinstance(subject, ModelSubject) or subject.backward is not None
    except NoGradientHere:
        return False


def _as_outputs(wanted: Any, count: int) -> list[Array]:
    if isinstance(wanted, Mapping):
        wanted = tuple(wanted.values())
    is_several = isinstance(wanted, tuple) or (
        isinstance(wanted, list)
        and (count > 1 or (len(wanted) == 1 and isinstance(wanted[0], np.ndarray)))
    )
    items = list(wanted) if is_several else [wanted]
    if len(items) != count:
        raise CheckFailed(f"the op gives {count} outputs, and the reference {len(items)}")
    return [as_array(item, "the reference") for item in items]


def _compare(
    found: list[Array], wanted: list[Array], rtol: float | None, atol: float | None
) -> None:
    for at, (given, expected) in enumerate(zip(found, wanted, strict=True)):
        name = "output" if len(found) == 1 else f"output_{at}"
        if given.shape != expected.shape:
            shapes = list(given.shape), list(expected.shape)
            raise CheckFailed(f"{name} has the shape {shapes[0]}, and the reference {shapes[1]}")
        if (wrong := ~np.asarray(_agree(given, expected, rtol, atol))).any():
            index = tuple(int(i) for i in np.argwhere(wrong)[0])
            raise CheckFailed(
                f"{subscripted(name, list(index))} is {given[index]}, and the reference gives "
                f"{expected[index]}; {wrong.sum()} of {wrong.size} elements differ"
            )


def _agree(found: Array, wanted: Array, rtol: float | None, atol: float | None) -> Array:
    if not holds_floats(found.dtype):
        return found == wanted
    dtypes = [name_of(x.dtype) for x in (found, wanted) if holds_floats(x.dtype)]
    bits = min(float_format(dtype).mantissa_bits for dtype in dtypes)
    # Float64 is held to 40 bits, as in `diff`; narrow floats are rounded only once.
    eps = 2.0 ** -min(bits, 40)
    relative, absolute = (_RELATIVE_ULPS, _ABSOLUTE_ULPS) if bits > 16 else (_NARROW_ULPS, 1)
    p, q = found.astype(np.float64), wanted.astype(np.float64)
    sizes = np.abs(q[np.isfinite(q)])
    usual = float(np.median(sizes)) if sizes.size else 0.0
    if rtol is None:
        rtol = relative * eps
    if atol is None:
        atol = absolute * eps * max(usual, min(sizes.max(initial=0), 1))
    close = np.isclose(p, q, rtol, atol, equal_nan=True)
    return close | (found == wanted.astype(found.dtype))
