"""Rules that move reshapes and transposes past the ops that are indifferent to them.

Such an op then runs in a shape that depends only on where its operands come from, not on how they
were reshaped on the way, and the layout ops around it meet and cancel.
"""

from __future__ import annotations

from collections.abc import Sequence

from irtest.ir import Atom, Call, Constant, dims
from irtest.ir.operand import Operand
from irtest.ir.types import Shape
from irtest.passes.canonical.broadcasts import broadcast_runs, masked, rounds_by_layout, stretches
from irtest.passes.canonical.shapes import (
    Sizes,
    core,
    fitted_shape,
    groups,
    is_regular,
    is_writable,
    product,
    reshaped,
    shape_of,
)
from irtest.passes.canonical.transposes import shuffled
from irtest.passes.rewriter import ELEMENTWISE, Rewriter, rule


def _in_shapes(
    rewriter: Rewriter, call: Call, shapes: Sequence[Shape | None], result: Shape, **attrs: int
) -> Atom | None:
    """`call` on operands of other shapes, where those differ, and then reshaped to `result`."""
    if list(map(shape_of, call.operands)) == list(shapes):
        return None
    operands = (
        atom if shape is None else reshaped(rewriter, atom, shape)
        for atom, shape in zip(call.operands, shapes, strict=True)
    )
    return reshaped(rewriter, rewriter.again(call, *operands, **attrs), result)


@rule(ELEMENTWISE, exact=True, keeps_failures=True)
def elementwise_before_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """An elementwise op runs in the shape that an operand had before it was reshaped."""
    full = result.shape
    if _is_settled(rewriter, call, full) or not is_regular(full):
        return None
    if not all(stretches(shape_of(atom), full) for atom in call.operands):
        return None
    if rounds_by_layout(rewriter, call):
        return None
    sizes, marks = broadcast_runs(tuple(shape_of(x) or () for x in call.operands), full)
    sources = [core(rewriter, x) for x, mark in zip(call.operands, marks, strict=True) if all(mark)]
    offered = [shape_of(source) or () for source in sources if not isinstance(source, Constant)]
    fitting = [shape for shape in offered if groups(shape, sizes) is not None]
    chosen = fitting[0] if fitting else sizes
    if any(shape != chosen for shape in fitting):
        chosen = max(fitting, key=lambda shape: (len(shape), str(shape)))
    runs = groups(chosen, sizes)
    if runs is None:
        return None
    wanted = [
        fitted_shape(rewriter, atom, masked(chosen, runs, mark))
        for atom, mark in zip(call.operands, marks, strict=True)
    ]
    return _in_shapes(rewriter, call, wanted, full)


def _is_settled(rewriter: Rewriter, call: Call, full: Shape | None) -> bool:
    """A quick test for the commonest calls, which `elementwise_before_reshape` would leave."""
    has_full = False
    for atom in call.operands:
        if isinstance(atom, Constant):
            if atom.data.shape[:1] == (1,):
                return False
        elif shape_of(atom) != full or core(rewriter, atom) is not atom:
            return False
        else:
            has_full = True
    return has_full or full == ()


@rule(ELEMENTWISE, exact=True, keeps_failures=True)
def elementwise_before_transpose(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """An elementwise op runs before a transpose that all but its scalar operands went through."""
    found = [shuffled(rewriter, atom) for atom in call.operands]
    _, shuffle = next(filter(None, found), (None, None))
    if shuffle is None or not shuffle.moves or not is_regular(result.shape):
        return None
    size = product(result.shape)
    if product(shuffle.sizes) != size or rounds_by_layout(rewriter, call):
        return None
    for atom, item in zip(call.operands, found, strict=True):
        shape = shape_of(atom)
        if not is_regular(shape) or product(shape) != (1 if item is None else size):
            return None
        # Stop before a chain of unmerged transposes, or this rule would recurse through all of it.
        if item is not None and (item[1] != shuffle or shuffled(rewriter, item[0])):
            return None
    operands = [
        reshaped(rewriter, atom, ()) if item is None else reshaped(rewriter, item[0], shuffle.sizes)
        for atom, item in zip(call.operands, found, strict=True)
    ]
    moved = rewriter.op.transpose(rewriter.again(call, *operands), perm=shuffle.perm)
    return reshaped(rewriter, moved, result.shape)


def _batch(rewriter: Rewriter, atom: Atom, given: Sizes) -> Shape:
    """The one way to factor the leading sizes `given` of `atom`: as before any reshape, or flat."""
    source, count = core(rewriter, atom), product(given)
    own = shape_of(source)
    # Reshapes move into constants and expands, whose shapes therefore tell nothing.
    if is_regular(own) and not isinstance(source, Constant):
        whole = rewriter.operand(atom).size == product(own)
        for rank in range(len(own) - 1, 0, -1):
            if whole and product(own[:rank]) == count and not rewriter.producer(source, "expand"):
                return own[:rank]
    return (count,)


@rule("matmul", exact=True, keeps_failures=True)
def matmul_before_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A matrix product does not care how its rows, or its batch of matrices, are factored."""
    x, y = call.operands
    left, right = shape_of(x), shape_of(y)
    if not is_regular(left) or not is_regular(right) or not is_regular(result.shape):
        return None
    if len(right) == 2 and len(left) >= 2:
        rows = _batch(rewriter, x, left[:-1])
        return _in_shapes(rewriter, call, [(*rows, left[-1]), right], result.shape)
    if len(right) > 2 and left[:-2] == right[:-2]:
        batch = _batch(rewriter, x, left[:-2])
        shapes = [(*batch, *left[-2:]), (*batch, *right[-2:])]
        return _in_shapes(rewriter, call, shapes, result.shape)
    return None


@rule("softmax", "log_softmax", "layer_norm", exact=True, keeps_failures=True)
def rows_before_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """An op on the last axis does not care how the axes before it are factored."""
    (x,), shape = call.operands, result.shape
    if not is_regular(shape) or call.attrs["axis"] not in (-1, len(shape) - 1):
        return None
    source = shape_of(core(rewriter, x))
    rows = _batch(rewriter, x, shape[:-1])
    if rows == (1,) and source != (1, shape[-1]):
        rows = ()
    return _in_shapes(rewriter, call, [(*rows, shape[-1])], shape, axis=len(rows))


@rule("gather", exact=True, keeps_failures=True)
def gather_before_reshape(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """A gather takes its indices as they were before a reshape, and constant ones as a vector."""
    x, indices = call.operands
    source = core(rewriter, indices)
    size = rewriter.operand(indices).size
    shape = (size,) if isinstance(source, Constant) else shape_of(source)
    if not is_writable(shape) or not is_writable(result.shape) or dims.product(shape) != size:
        return None
    return _in_shapes(rewriter, call, [shape_of(x), shape], result.shape)
