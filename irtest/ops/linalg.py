"""Matrix products."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence

import numpy as np

from irtest.ir import Dim, Role, TensorType, Type
from irtest.ir.dtypes import Array
from irtest.ir.limits import FEW_ELEMENTS, check_size
from irtest.ir.operand import Check, Operand
from irtest.ir.types import Shape
from irtest.ops import bounds
from irtest.ops.define import define, floats, integers, sample
from irtest.ops.terms import Term, ir, numbered, sent_back, summed_to

_SUBSCRIPTS = string.ascii_uppercase + string.ascii_lowercase


def multiply_matrices(x: Array, y: Array) -> Array:
    """`x @ y`, within the size limit. Integers go through BLAS where float64 holds every sum."""
    # The result has at most x.size * y.size / inner**2 elements, unless the inner size is 0.
    if x.ndim and y.ndim and x.size * y.size >= FEW_ELEMENTS * x.shape[-1] ** 2:
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        check_size([*batch, *x.shape[-2:-1], *y.shape[1:][-1:]], x.itemsize)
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


def _matmul_grad(g: Term, p: Term, q: Term, y: Term) -> tuple[Term, Term]:
    left, right = p, q
    if q.rank == 1:
        g, right = ir.unsqueeze(g, [-1]), ir.unsqueeze(q, [1])
    if p.rank == 1:
        g, left = ir.unsqueeze(g, [-2]), ir.unsqueeze(p, [0])
    by_left = summed_to(g @ right.swap(-1, -2), left)
    if right.rank == 2 and left.rank > 2:
        # One product sums over the batch too, and makes no copy of the weight for each item.
        rows = math.prod(left.sizes[:-1])
        left, g = left.reshape([rows, left.size(-1)]), g.reshape([rows, g.size(-1)])
    by_right = summed_to(left.swap(-1, -2) @ g, right)
    return (
        ir.squeeze(by_left, [0]) if p.rank == 1 else by_left,
        ir.squeeze(by_right, [1]) if q.rank == 1 else by_right,
    )


@define(
    _matmul_type,
    Role.SUMS,
    lambda rng: [
        sample(floats(rng, 2, 3, 4), floats(rng, 4, 2)),
        sample(floats(rng, 4), floats(rng, 2, 4, 3)),
        sample(floats(rng, 2, 1, 3, 4), floats(rng, 3, 4, 2)),
        sample(integers(rng, 2, 3), integers(rng, 3)),
    ],
    grad=_matmul_grad,
    bounds=bounds.matrix_product,
    is_product=True,
    terms=lambda x, y: x.shape[-1],
)
def matmul(x: Array, y: Array) -> Array:
    """The matrix product, with NumPy's rules for vectors and batches."""
    if x.ndim > 2 and y.ndim == 2 and x.size:
        return multiply_matrices(x.reshape(-1, x.shape[-1]), y).reshape(*x.shape[:-1], y.shape[1])
    # If x and y share memory, NumPy picks a symmetric routine that sums in another order.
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


def _einsum_grad(g: Term, *values: Term, equation: str) -> tuple[Term, ...]:
    terms, output = einsum_terms(equation)
    spare = "".join(letter for letter in _SUBSCRIPTS if letter not in equation)
    *terms, output = (
        term.replace(".", spare[len(spare) - (value.rank - len(term) + 1) :])
        for term, value in zip([*terms, output], values, strict=True)
    )

    def by_operand(at: int) -> Term:
        x, own = values[at], "".join(dict.fromkeys(terms[at]))
        others = [output, *terms[:at], *terms[at + 1 :]]
        shared = "".join(letter for letter in own if letter in "".join(others))
        factors = [g, *values[:at], *values[at + 1 : -1]]
        found = ir.einsum(*factors, equation=f"{','.join(others)}->{shared}")
        found = ir.unsqueeze(found, [axis for axis, name in enumerate(own) if name not in shared])
        if own == terms[at]:
            return summed_to(ir.expand(found, x.shape), x)
        diagonal = ir.einsum(numbered(x), equation=f"{terms[at]}->{own}")
        return sent_back(summed_to(ir.expand(found, diagonal.shape), diagonal), x, diagonal)

    return tuple(map(by_operand, range(len(terms))))


@define(
    _einsum_type,
    Role.SUMS,
    lambda rng: [
        sample(floats(rng, 2, 3, 4), floats(rng, 5, 4), equation="bij,kj->bik"),
        sample(floats(rng, 2, 3, 4), floats(rng, 4), equation="...j,j"),
        sample(floats(rng, 3, 3, 2), floats(rng, 4), equation="iij,k->ik"),
    ],
    grad=_einsum_grad,
    is_product=True,
)
def einsum(*operands: Array, equation: str) -> Array:
    """Products summed over the subscripts that the equation's result lacks."""
    terms, output = einsum_terms(equation)
    if not 0 < math.prod([x.size for x in operands]) <= FEW_ELEMENTS:
        check_size(_einsum_shape(terms, output, operands), operands[0].itemsize)
    explicit = f"{','.join(terms)}->{output}"
    # NumPy orders its sums by the letters, which must not show in the result.
    letters = "".join(dict.fromkeys(filter(str.isalpha, explicit)))
    renamed = explicit.translate(str.maketrans(letters, _SUBSCRIPTS[: len(letters)]))
    result = np.einsum(renamed.replace(".", "..."), *operands, optimize=len(operands) > 1)
    return np.asarray(result, operands[0].dtype)


def _einsum_shape(terms: Sequence[str], output: str, operands: Sequence[Array]) -> list[int]:
    sizes: dict[str, tuple[int, ...]] = {}
    for term, x in zip(terms, operands, strict=True):
        axis = 0
        for letter in term:
            width = x.ndim - len(term) + 1 if letter == "." else 1
            own = x.shape[axis : axis + width]
            sizes[letter] = np.broadcast_shapes(sizes.get(letter, ()), own)
            axis += width
    return [size for letter in output for size in sizes.get(letter, ())]
