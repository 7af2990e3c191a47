"""Recognises a decoder with a key-value cache, from its inputs and its graph."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from attrs import frozen

from irtest import ops
from irtest.ir import Atom, Builder, Call, Dim, Function, Sym, Var, types, walk
from irtest.ir.dtypes import is_float, is_integer
from irtest.ir.signatures import tensor_type
from irtest.ir.types import Shape

# attention_mask and keyMask, but not masked_image.
MASK_NAME = re.compile(r"(?i:masks?)(?![a-z])")
POSITIONS_NAME = re.compile(r"(?i)position_?ids|cache_position")

_TOKENS_NAME = re.compile(r"(?i)input_?ids|inputs?_embeds|tokens")
_CACHE_WORDS = {"past", "present", "presents", "cache", "caches", "kv", "pkv"}
_CROSS_WORDS = {"encoder", "cross"}
_KINDS = {"key": 0, "keys": 0, "k": 0, "value": 1, "values": 1, "v": 1}


class CacheSlot(NamedTuple):
    layer: int
    is_value: bool
    is_cross: bool


@lru_cache(maxsize=4096)
def cache_slot(name: str) -> CacheSlot | None:
    """What `past_key_values.0.key`, `present_value_3` or `past_key_values_0_1` is a name for."""
    words = re.findall(r"[a-z]+|[0-9]{1,9}", re.sub(r"key.?values?", " kv ", name.lower()))
    numbers = [int(word) for word in words if word.isdigit()]
    kinds = [_KINDS[word] for word in words if word in _KINDS]
    if _CACHE_WORDS.isdisjoint(words) or name.endswith(".written") or not (numbers or kinds):
        return None
    is_cross = not _CROSS_WORDS.isdisjoint(words)
    if kinds:
        return CacheSlot(next(iter(numbers), 0), bool(kinds[-1]), is_cross)
    layer, kind = numbers[:2] if len(numbers) > 1 else divmod(numbers[0], 2)
    return CacheSlot(layer, bool(kind % 2), is_cross or kind > 1)


@frozen(eq=False)
class Decoder:
    """The roles of a function's inputs, by position."""

    pasts: Mapping[int, int]
    """The cached keys and values, each with the axis that counts tokens."""
    tokens: int
    """The new tokens, or their embeddings: a batch of rows."""
    mask: int | None
    positions: tuple[int, ...]

    def batch(self, params: Sequence[Var]) -> Dim:
        return _shape(params[self.tokens])[0]

    def new(self, params: Sequence[Var]) -> Dim:
        return _shape(params[self.tokens])[1]

    def past(self, params: Sequence[Var]) -> Dim:
        at, axis = next(iter(self.pasts.items()))
        return _shape(params[at])[axis]

    def relations(self, params: Sequence[Var]) -> list[tuple[Dim, Dim]]:
        """Sizes that are equal by convention. The first of each pair is the one to eliminate."""
        past, new, batch = self.past(params), self.new(params), self.batch(params)
        assert past is not None and new is not None
        found: list[tuple[Dim, Dim]] = [
            (_shape(params[at])[axis], past) for at, axis in self.pasts.items()
        ]
        found += [(_shape(params[at])[-1], new) for at in self.positions]
        rows = [at for at in (*self.pasts, *self.positions) if len(_shape(params[at])) in (2, 4)]
        if self.mask is not None:
            found.append((_shape(params[self.mask])[-1], past + new))
            rows.append(self.mask)
        found += [(_shape(params[at])[0], batch) for at in rows]
        return [(p, q) for p, q in found if isinstance(p, Sym) and p.symbol and p != q]

    def emit(self, b: Builder, at: int, params: Sequence[Var], unpadded: bool) -> Atom:
        """A full mask, or positions: for each token, how many before it are not padding."""
        past, new, shape = self.past(params), self.new(params), list(_shape(params[at]))
        assert past is not None and new is not None
        if at == self.mask:
            found = b.op.expand(1, shape)
        elif self.mask is None or unpadded or tuple(shape) != _shape(params[self.tokens])[:2]:
            ends = (b.op.reshape([end], []) for end in (past, past + new))
            found = b.op.expand(b.op.arange(*ends, 1), shape)
        else:
            counts = b.op.cumsum(b.op.cast(params[self.mask], dtype="int64"), 1, exclusive=True)
            found = b.op.slice(counts, [past], [past + new], [1], [1])
        return b.op.cast(found, dtype=tensor_type(params[at]).dtype)


def _shape(param: Var) -> Shape:
    return tensor_type(param).shape or ()


def find_decoder(function: Function, params: Sequence[Var]) -> Decoder | None:
    """`params` are those of `function`, with a symbol for each unknown size."""
    grown = _grown_inputs(function)
    pasts = {}
    for at, param in enumerate(params):
        shape, slot = _shape(param), cache_slot(param.name)
        is_cache = not slot.is_cross if slot else at in grown
        if is_cache and len(shape) > 2 and is_float(tensor_type(param).dtype):
            free = [axis for axis, size in enumerate(shape) if axis and isinstance(size, Sym)]
            if (axis := grown.get(at, next(reversed(free), None))) in free:
                pasts[at] = axis
    others = {
        at: param
        for at, param in enumerate(params)
        if at not in pasts and not cache_slot(param.name) and "encoder" not in param.name
    }
    positions = tuple(
        at
        for at, param in others.items()
        if POSITIONS_NAME.search(param.name) and _shape(param)
        if is_integer(tensor_type(param).dtype)
    )
    rows = [at for at, x in others.items() if len(_shape(x)) in (2, 3) and at not in positions]
    masks = [at for at in rows if MASK_NAME.search(params[at].name)]
    rows = [at for at in rows if at not in masks]
    tokens = min(rows, key=lambda at: not _TOKENS_NAME.search(params[at].name), default=None)
    if not pasts or tokens is None:
        return None
    if _shape(params[tokens])[1] in (_shape(params[at])[axis] for at, axis in pasts.items()):
        return None
    # A float mask may be additive, and one as short as the new tokens says nothing of the past.
    masks = [
        at
        for at in masks
        if len(_shape(params[at])) == 2 and _shape(params[at])[1] != _shape(params[tokens])[1]
        if not is_float(tensor_type(params[at]).dtype)
    ]
    return Decoder(pasts, tokens, next(iter(masks), None), positions)


def _grown_inputs(function: Function) -> dict[int, int]:
    """The inputs that an attention appends to and returns, each with the axis that grows."""
    places = {param: at for at, param in enumerate(function.params)}
    calls = {x.var: x.value for x in function.bindings if isinstance(x.value, Call)}
    if not any(call.op is ops.softmax for call in calls.values()):
        return {}
    returned = (calls.get(x) for x in walk.flatten([function.result]) if isinstance(x, Var))
    found = {}
    for call in (call for call in returned if call and call.op is ops.concat):
        first = call.operands[0]
        if first in places and (rank := types.leaves(first.type)[0].rank):
            found[places[first]] = call.attrs["axis"] % rank  # type: ignore[index]
    return found
