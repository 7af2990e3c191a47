"""Rules that bring a chain of transposes and reshapes to one transpose between two reshapes.

Such a chain only reorders elements. The fewest axes on which one transpose does the same are
unique, so chains that order the elements alike get the same form.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise

from attrs import frozen

from irtest.ir import Atom, Call
from irtest.ir.operand import Operand
from irtest.passes.canonical.shapes import (
    Sizes,
    common_pieces,
    core,
    groups,
    is_regular,
    product,
    reshaped,
    shape_of,
)
from irtest.passes.rewriter import Rewriter, rule


@frozen
class Shuffle:
    """A transpose on as few axes as it takes: none of size 1, and no two that move together."""

    sizes: Sizes
    perm: tuple[int, ...]

    @staticmethod
    @lru_cache(maxsize=4096)
    def of(shape: Sizes, perm: tuple[int, ...]) -> Shuffle:
        axes = [axis for axis, size in enumerate(shape) if size != 1]
        follower = dict(pairwise(axes))
        runs: list[list[int]] = []
        for axis in (axis % len(shape) for axis in perm):
            if runs and follower.get(runs[-1][-1]) == axis:
                runs[-1].append(axis)
            elif shape[axis] != 1:
                runs.append([axis])
        ordered = sorted(runs)
        sizes = tuple(product(tuple(shape[axis] for axis in run)) for run in ordered)
        return Shuffle(sizes, tuple(map(ordered.index, runs)))

    @property
    def moves(self) -> bool:
        return len(self.perm) > 1

    def then(self, second: Shuffle) -> Shuffle | None:
        """Both as one, if the axes that `second` takes can be cut from those that this gives."""
        pieces = common_pieces(tuple(self.sizes[axis] for axis in self.perm), second.sizes)
        if pieces is None:
            return None
        places = range(len(pieces))
        before = sorted(places, key=lambda at: self.perm[pieces[at][1]])
        after = sorted(places, key=lambda at: second.perm.index(pieces[at][2]))
        return Shuffle.of(tuple(pieces[at][0] for at in before), tuple(map(before.index, after)))


def shuffled(rewriter: Rewriter, atom: Atom) -> tuple[Atom, Shuffle] | None:
    """What `atom` holds the elements of, and how they were reordered, if they were."""
    call = rewriter.producer(core(rewriter, atom), "transpose")
    if call is None or not is_regular(shape := shape_of(call.operands[0])):
        return None
    shuffle = Shuffle.of(shape, call.attrs["perm"])
    return core(rewriter, call.operands[0]), shuffle


@rule("transpose", exact=True, keeps_failures=True)
def fewest_transposes(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Transposes merge across reshapes, and one that moves only axes of size 1 is a reshape."""
    (x,), shape = call.operands, shape_of(call.operands[0])
    if not is_regular(shape) or result.shape is None:
        return None
    base = core(rewriter, x)
    shuffle = Shuffle.of(shape, call.attrs["perm"])
    if shuffle.moves and (inner := shuffled(rewriter, x)) and (both := inner[1].then(shuffle)):
        base, shuffle = inner[0], both
    if not shuffle.moves:
        return reshaped(rewriter, base, result.shape)
    wanted, perm = _spelling(base, shuffle)
    if base is core(rewriter, x) and (wanted, perm) == (shape, call.attrs["perm"]):
        return None
    moved = rewriter.op.transpose(reshaped(rewriter, base, wanted), perm=perm)
    return reshaped(rewriter, moved, result.shape)


def _spelling(base: Atom, shuffle: Shuffle) -> tuple[Sizes, tuple[int, ...]]:
    """The shape to transpose `base` in, its own if that will do, and the permutation there."""
    own = shape_of(base)
    runs = groups(own, shuffle.sizes)
    if runs is None or not is_regular(own):
        return shuffle.sizes, shuffle.perm
    moved = (axis for position in shuffle.perm for axis in runs[position])
    return own, tuple(axis if size == 1 else next(moved) for axis, size in enumerate(own))


@rule("transpose", exact=True)
def transposes_combined(rewriter: Rewriter, call: Call, result: Operand) -> Atom | None:
    """Whatever the sizes, two transposes are one, and one that moves nothing goes."""
    (x,), given = call.operands, call.attrs["perm"]
    perm = tuple(axis % len(given) for axis in given)
    if perm == tuple(range(len(perm))):
        return x
    if inner := rewriter.producer(x, "transpose"):
        return rewriter.again(inner, perm=[inner.attrs["perm"][axis] for axis in perm])
    return None if perm == given else rewriter.again(call, perm=perm)
