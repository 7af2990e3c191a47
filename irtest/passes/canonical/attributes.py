"""Rules that give axes, attributes and small structural operands one spelling."""

from __future__ import annotations

import string

import numpy as np

from irtest.ir import Atom, Call, Constant
from irtest.ir.dtypes import is_integer
from irtest.ir.operand import Fact, Operand
from irtest.ops.linalg import einsum_terms
from irtest.passes.canonical.shapes import reshaped, shape_of, vector
from irtest.passes.rewriter import Rewriter, rule

REDUCTIONS = ("reduce_sum", "reduce_mean", "reduce_prod", "reduce_max", "reduce_min")

_WITH_AN_AXIS = (
    *("argmax", "argmin", "batch_norm", "concat", "gather", "gather_elements", "layer_norm"),
    *("log_softmax", "scatter_elements", "softmax", "split", "top_k"),
)
# By op, the operands that it reads as a list of integers, and those that it reads as one number.
_VECTORS = {
    **dict.fromkeys(("reshape", "squeeze", "unsqueeze", "expand", "tile", "split"), (1,)),
    **dict.fromkeys(REDUCTIONS, (1,)),
    "slice": (1, 2, 3, 4),
    "pad": (1, 2),
}
_SCALARS = {"arange": (0, 1, 2), "cumsum": (1,), "cumprod": (1,), "pad": (3,), "top_k": (1,)}


@rule(*_WITH_AN_AXIS, exact=True, keeps_failures=True)
def axis_from_the_front(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """A negative `axis` counts from the front where the rank is known."""
    shape, axis = shape_of(call.operands[0]), call.attrs["axis"]
    if axis is None or axis >= 0 or not shape:
        return None
    return rewriter.again(call, axis=axis + len(shape))


@rule(*_VECTORS, exact=True, keeps_failures=True)
def sizes_as_int64_vectors(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """Constant sizes and axes are vectors of int64."""
    operands = list(call.operands)
    for position in _VECTORS[call.op.name]:
        atom = operands[position]
        if not isinstance(atom, Constant) or (atom.data.ndim, atom.type.dtype) == (1, "int64"):
            continue
        if atom.type.dtype != "uint64":
            operands[position] = Constant(atom.data.astype(np.int64).reshape(-1))
    changed = any(new is not old for new, old in zip(operands, call.operands, strict=True))
    return rewriter.again(call, *operands) if changed else None


@rule(*_SCALARS, exact=True, keeps_failures=True)
def single_numbers_as_scalars(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """An operand that is read as one number has rank 0."""
    operands = list(call.operands)
    for position in _SCALARS[call.op.name]:
        shape = shape_of(operands[position])
        if shape and all(size == 1 for size in shape):
            operands[position] = reshaped(rewriter, operands[position], ())
    changed = any(new is not old for new, old in zip(operands, call.operands, strict=True))
    return rewriter.again(call, *operands) if changed else None


@rule(*REDUCTIONS, "squeeze", "unsqueeze", "cumsum", "cumprod", exact=True, keeps_failures=True)
def axes_in_order(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """An operand of axes counts from the front and is sorted."""
    x, given = call.operands
    axes = rewriter.operand(given).integers()
    shape = result.shape if call.op.name == "unsqueeze" else shape_of(x)
    if axes is None:
        return None
    ordered = sorted(axis % len(shape) if shape else axis for axis in axes)
    if call.op.name in _SCALARS:
        single: Atom = Constant(np.array(ordered[0], np.int64))
        return None if given == single else rewriter.again(call, x, single)
    return None if axes == ordered else rewriter.again(call, x, vector(ordered))


@rule("leaky_relu", "elu", "layer_norm", "batch_norm", exact=True, keeps_failures=True)
def coefficients_as_floats(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """`alpha=1` is `alpha=1.0`."""
    for name in ("alpha", "epsilon"):
        if isinstance(value := call.attrs.get(name), int) and abs(value) < 2**24:
            return rewriter.again(call, **{name: float(value)})
    return None


@rule("gather", "gather_elements", "scatter_elements", exact=True, keeps_failures=True)
def indices_from_the_front(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """Constant indices are int64 and, on an axis of fixed size, not negative."""
    x, indices, *rest = call.operands
    if not isinstance(indices, Constant) or not is_integer(indices.type.dtype):
        return None
    if indices.type.dtype == "uint64" or not indices.data.size:
        return None
    data = indices.data.astype(np.int64, copy=False)
    size = rewriter.operand(x).dim(call.attrs["axis"])
    if isinstance(size, int) and -size <= data.min() < 0:
        data = np.where(data < 0, data + size, data)
    return None if data is indices.data else rewriter.again(call, x, Constant(data), *rest)


@rule("einsum", exact=True, keeps_failures=True)
def einsum_letters(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """Subscripts are lettered in order of appearance, and the result's are written out."""
    terms, output = einsum_terms(call.attrs["equation"])
    text = ",".join(terms) + "->" + output
    used = dict.fromkeys(filter(str.isalpha, text))
    letters = dict(zip(used, string.ascii_letters, strict=False))
    equation = "".join(letters.get(item, item) for item in text).replace(".", "...")
    return None if equation == call.attrs["equation"] else rewriter.again(call, equation=equation)


@rule("einsum", exact=True, keeps_failures=True)
def einsum_as_transpose(rewriter: Rewriter, call: Call, result: Fact) -> Atom | None:
    """An einsum that only reorders the subscripts of one operand is a transpose."""
    (term, *others), output = einsum_terms(call.attrs["equation"])
    if others or "." in term or sorted(term) != sorted(set(output)) or len(term) != len(output):
        return None
    return rewriter.op.transpose(call.operands[0], perm=[term.index(letter) for letter in output])
