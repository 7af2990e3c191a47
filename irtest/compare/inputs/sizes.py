"""Chooses which sizes to try for the symbolic dims."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from irtest.analysis.size_equations import Formula, Sizes, formula
from irtest.analysis.size_formulas import hinted
from irtest.analysis.size_space import SizeSpace
from irtest.compare.proof.graph import Pair
from irtest.ir import dims, types

MAX_HINT = 1 << 20
"""The largest number in a graph that is tried as a size."""

PLAIN_SIZE = 16
"""Plain trials pass a size of this much."""

_FIRST = (2, 9, 5, 7, 3, 11, 4, 13, 6, 8)
_SECOND = (3, 4, 6, 10, 8, 2, 12, 5, 7, 9)
_ALL_ALIKE = (4, 1, 8, 16, 32, 64, 2, 224)
_ALONE = (1, 2, 3, 4, 5, 6, 7, 8, 17, 33, 64)
_MAX_HINTS = 6
_MOST_ALONE = 12


def starts(space: SizeSpace) -> Iterator[Sizes]:
    """Assignments to try until `a` runs, since not every op can state what it needs."""
    wanted = [dict(zip(space.symbols, itertools.cycle(row))) for row in (_FIRST, _SECOND)]
    wanted += [dict.fromkeys(space.symbols, size) for size in _ALL_ALIKE]
    wanted += [{**sizes, space.symbols[0]: 1} for sizes in wanted[2:] if space.symbols]
    return _distinct(space.nearest(sizes) for x in wanted for sizes in (hinted(x), x))


def second_start(space: SizeSpace) -> Sizes | None:
    return space.nearest(dict(zip(space.symbols, itertools.cycle(_SECOND))))


def plain_variations(space: SizeSpace, base: Sizes, names: Sequence[str]) -> Iterator[Sizes]:
    """Each symbol at 1 alone, an empty past, all alike, then odd, even and longer ones."""
    groups, emptied = _groups(names), _groups([x for x in names if x in space.may_be_empty])
    first = [_with_size(space, base, group, 1) for group in groups]
    first += [_with_size(space, base, group, 0) for group in emptied]
    alike = [space.nearest(dict.fromkeys(space.symbols, size)) for size in _ALL_ALIKE[:2]]
    alone = (_with_size(space, base, group, size) for size in _ALONE[1:] for group in groups)
    together = (space.nearest(dict.fromkeys(space.symbols, size)) for size in _ALONE[-3:])
    return _distinct(itertools.chain(first, alike, alone, together))


def around(
    space: SizeSpace, base: Sizes, names: Sequence[str], hints: Sequence[int]
) -> Iterator[Sizes]:
    """Each symbol just past, well past, at and just short of each hint."""
    small = dict.fromkeys(space.symbols, 1)
    return _distinct(
        _with_size(space, base if hint <= _ALONE[-1] else small, group, hint * times + offset)
        for times, offset in ((1, 1), (2, 3), (1, 0), (1, -1))
        for hint in hints[:_MAX_HINTS]
        for group in reversed(_groups(names))
    )


def _groups(names: Sequence[str]) -> list[Sequence[str]]:
    """The symbols that change together. Of any two, each changes at some time without the other."""
    if len(names) <= _MOST_ALONE:
        return [[name] for name in names]
    return [
        [name for at, name in enumerate(names) if at >> bit & 1 == side]
        for bit in range((len(names) - 1).bit_length())
        for side in (0, 1)
    ]


def _with_size(space: SizeSpace, base: Sizes, group: Sequence[str], size: int) -> Sizes | None:
    return space.nearest({**base, **dict.fromkeys(group, size)}, group[0])


def _distinct(found: Iterable[Sizes | None]) -> Iterator[Sizes]:
    seen = []
    for sizes in found:
        if sizes is not None and sizes not in seen:
            seen.append(sizes)
            yield sizes


def element_count(pair: Pair) -> Formula:
    """Roughly how many elements one run of `a` makes, as a function of the sizes."""
    values = [*pair.params, *(b.var for b in (*pair.prefix.bindings, *pair.a.bindings))]
    shapes = Counter(leaf.shape for var in values for leaf in types.leaves(var.type))
    terms = []
    for shape, count in shapes.items():
        size = dims.product(dim for dim in shape or () if dim is not None)
        terms.append((count, formula(1 if size is None else size)))
    return lambda sizes: sum(count * size(sizes) for count, size in terms)
