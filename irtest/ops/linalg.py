"""Matrix products."""

from __future__ import annotations

import string

import numpy as np

from irtest.ir.dims import Dim
from irtest.ir.dtypes import Array
from irtest.ir.op import Role
from irtest.ir.operand import Check, Operand
from irtest.ir.types import Shape, TensorType, Type
from irtest.ops.define import MAX_ELEMENTS, check_size, define, floats, integers, sample

_SUBSCRIPTS = string.ascii_uppercase + string.ascii_lowercase


def multiply_matrices(x: Array, y: Array) -> Array:
    """`x @ y`, within the size limit. Integers go through BLAS where float64 holds every sum."""
    if x.size * y.size > MAX_ELEMENTS and min(x.ndim, y.ndim) > 1:
        check_size([*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1]])
    if x.dtype.kind in "iu" and x.size and y.size:
        reach_x, reach_y = (max(int(item.max()), -int(item.min())) for item in (x, y))
        if reach_x * reach_y * x.shape[-1] < 2**53:
            exact = x.astype(np.float64) @ y.astype(np.float64)
            return np.asarray(exact).astype(np.int64).astype(x.dtype)
    return x @ y


def _matmul_type(check: Check, x: Operand, y: Operand) -> Type:
    dtype = check.dtype(x, y, kinds="fi")
    if x.shape is None or y.shape is None:
        check.may_fail()
        return TensorType(dtype, None)
    check.that(bool(x.shape and y.shape), "a scalar is not a matrix")
    check.equal(x.shape[-1], y.shape[-2:][0], "the inner sizes")
    batch = check.broadcast(x.shape[:-2], y.shape[:-2]) or ()
    return TensorType(dtype, (*batch, *x.shape[-2:-1], *y.shape[1:][-1:]))


@define(
    _matmul_type,
    Role.SUMS,
    lambda rng: [
        sample(floats(rng, 2, 3, 4), floats(rng, 4, 2)),
        sample(floats(rng, 4), floats(rng, 2, 4, 3)),
        sample(floats(rng, 2, 1, 3, 4), floats(rng, 3, 4, 2)),
        sample(integers(rng, 2, 3), integers(rng, 3)),
    ],
)
def matmul(x: Array, y: Array) -> Array:
    """The matrix product, with NumPy's rules for vectors and batches."""
    if x.ndim > 2 and y.ndim == 2 and x.size:
        return multiply_matrices(x.reshape(-1, x.shape[-1]), y).reshape(*x.shape[:-1], y.shape[1])
    # On one buffer NumPy would pick a symmetric routine, which sums in another order.
    return multiply_matrices(x, y.copy() if np.may_share_memory(x, y) else y)


def einsum_terms(equation: str) -> tuple[list[str], str]:
    """The operands' subscripts and the result's, with "." standing for an ellipsis."""
    left, arrow, output = equation.replace(" ", "").replace("...", ".").partition("->")
    if not arrow:
        once = sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        output = "." * ("." in left) + "".join(once)
    return left.split(","), output


def _einsum_type(check: Check, *operands: Operand, equation: str) -> Type:
    terms, output = einsum_terms(equation)
    letters = set("".join(terms))
    check.that(letters <= {".", *_SUBSCRIPTS}, "subscripts must be letters")
    check.that(len(terms) == len(operands), f"the equation has {len(terms)} operands")
    check.that(set(output) <= {".", *letters}, "the result has a subscript that no operand has")
    dtype = check.dtype(*operands, kinds="fi")
    check.may_fail()
    sizes: dict[str, Dim] = {}
    batch: Shape = ()
    for term, operand in zip(terms, operands, strict=True):
        if operand.shape is None:
            return TensorType(dtype, None)
        front, ellipsis, back = term.partition(".")
        end = len(operand.shape) - len(back)
        check.that(end >= len(front) if ellipsis else end == len(front), f"{term} does not fit")
        batch = check.broadcast(batch, operand.shape[len(front) : end]) or ()
        named = (*operand.shape[: len(front)], *operand.shape[end:])
        for letter, size in zip(front + back, named, strict=True):
            (sizes[letter],) = check.broadcast((sizes.get(letter, 1),), (size,)) or (None,)
    shape = [size for letter in output for size in (batch if letter == "." else [sizes[letter]])]
    return TensorType(dtype, tuple(shape))


@define(
    _einsum_type,
    Role.SUMS,
    lambda rng: [
        sample(floats(rng, 2, 3, 4), floats(rng, 5, 4), equation="bij,kj->bik"),
        sample(floats(rng, 2, 3, 4), floats(rng, 4), equation="...j,j"),
    ],
)
def einsum(*operands: Array, equation: str) -> Array:
    """Products summed over the subscripts that the equation's result lacks."""
    terms, output = einsum_terms(equation)
    explicit = f"{','.join(terms)}->{output}"
    # NumPy orders its sums by the letters, which must not show in the result.
    letters = "".join(dict.fromkeys(filter(str.isalpha, explicit)))
    renamed = explicit.translate(str.maketrans(letters, _SUBSCRIPTS[: len(letters)]))
    result = np.einsum(renamed.replace(".", "..."), *operands, optimize=len(operands) > 1)
    return np.asarray(result, operands[0].dtype)
