"""Recognises a decoder with a key-value cache, from its inputs and its graph."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from attrs import frozen

from irtest import ops
from irtest.ir import Atom, Builder, Call, Dim, Function, Role, Sym, Var, dims, types, walk
from irtest.ir.dtypes import is_float, is_integer
from irtest.ir.signatures import tensor_type
from irtest.ir.types import Shape

# attention_mask and keyMask, but not masked_image.
MASK_NAME = re.compile(r"(?i:masks?)(?![a-z])")
POSITIONS_NAME = re.compile(r"(?i)position_?ids|cache_position")

_TOKENS_NAME = re.compile(r"(?i)input_?ids|inputs?_embeds|tokens")
_ATTENTION_NAME = re.compile(r"(?i)attention|attn")
_OTHERS_NAME = re.compile(r"(?i)encoder|cross")
_CACHE_WORDS = {"past", "present", "presents", "cache", "caches", "kv", "pkv"}
_LATER_WORDS = {"new", "next", "updated"}
_CROSS_WORDS = {"encoder", "cross"}
_KINDS = {"key": 0, "keys": 0, "k": 0, "value": 1, "values": 1, "v": 1}
_FAR = 1 << 24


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
    telling = _CACHE_WORDS | _LATER_WORDS if numbers and kinds else _CACHE_WORDS
    if telling.isdisjoint(words) or name.endswith(".written") or not (numbers or kinds):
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
    """Those that follow from the mask and the past."""
    free_positions: tuple[int, ...]
    """Those of which only the shape follows."""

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
        positions = (*self.positions, *self.free_positions)
        found += [(_shape(params[at])[-1], new) for at in positions]
        rows = [at for at in (*self.pasts, *positions) if len(_shape(params[at])) in (2, 4)]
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
    """`params` are those of `function`, with a symbol for each unknown size.

    A convention rules inputs out and so can hide a fault. An input of doubtful role gets none.
    """
    uses = _CacheUses.of(function)
    pasts = _pasts(params, uses)
    # Beside `decoder_input_ids`, a plain `input_ids` or `attention_mask` is the encoder's.
    has_prefix = any(param.name.startswith("decoder_input") for param in params)
    others = {
        at: param
        for at, param in enumerate(params)
        if at not in pasts and not cache_slot(param.name) and not _OTHERS_NAME.search(param.name)
    }
    positions = [
        at
        for at, param in others.items()
        if POSITIONS_NAME.search(param.name) and _shape(param)
        if is_integer(tensor_type(param).dtype)
    ]
    rows = [
        at
        for at, x in others.items()
        if len(_shape(x)) in (2, 3) and at not in positions and not MASK_NAME.search(x.name)
        if x.name.startswith("decoder_input") or not has_prefix
    ]
    tokens = min(rows, key=lambda at: not _TOKENS_NAME.search(params[at].name), default=None)
    if not pasts or tokens is None:
        return None
    if _shape(params[tokens])[1] in (_shape(params[at])[axis] for at, axis in pasts.items()):
        return None
    rest = {at: x for at, x in others.items() if at != tokens and at not in positions}
    masks = [
        at
        for at, x in rest.items()
        if _is_mask_of_all(x, params) and (x.name.startswith("decoder") or not has_prefix)
    ]
    masks = [at for at in masks if _ATTENTION_NAME.search(params[at].name)] or masks
    mask = masks[0] if len(masks) == 1 else None
    # A layer that keeps only its window has a length of its own, which stops counting the tokens.
    whole = {at: axis for at, axis in pasts.items() if at not in uses.cut}
    is_padded_otherwise = mask is None and any(
        _may_tell_padding(x, params[tokens]) for x in rest.values()
    )
    ranks = [len(_shape(params[at])) for at in positions]
    # Several sets of positions, as for the rows and columns of an image, differ from one another.
    follow = [
        at
        for at, rank in zip(positions, ranks, strict=True)
        if whole and ranks.count(rank) == 1
        if rank == 1 or (rank == 2 and not is_padded_otherwise)
    ]
    free = tuple(at for at in positions if at not in follow)
    return Decoder(whole or pasts, tokens, mask, tuple(follow), free)


def _pasts(params: Sequence[Var], uses: _CacheUses) -> dict[int, int]:
    found = {}
    for at, param in enumerate(params):
        shape, slot = _shape(param), cache_slot(param.name)
        is_cache = not slot.is_cross if slot else at in uses.grown
        if is_cache and len(shape) > 2 and is_float(tensor_type(param).dtype):
            free = [axis for axis, size in enumerate(shape) if axis and isinstance(size, Sym)]
            axis = uses.grown.get(at, next(reversed(free), None))
            if axis in free and at not in uses.buffers:
                found[at] = axis
    # Beside caches that are appended to, one that is only read is a memory of another length.
    lengths = {_shape(params[at])[axis] for at, axis in found.items() if at in uses.appended}
    if lengths:
        found = {at: axis for at, axis in found.items() if _shape(params[at])[axis] in lengths}
    # `past_values` without keys is the history of a time series.
    slots = (cache_slot(params[at].name) for at in found)
    return {} if all(slot and slot.is_value for slot in slots) else found


def _is_mask_of_all(param: Var, params: Sequence[Var]) -> bool:
    """A float mask may be additive, and one as long as another input is about that input."""
    shape = _shape(param)
    if not MASK_NAME.search(param.name) or len(shape) != 2 or is_float(tensor_type(param).dtype):
        return False
    others = (x for x in params if not MASK_NAME.search(x.name))
    return not any(shape[1] in _shape(x)[1:] for x in others if isinstance(shape[1], Sym))


def _may_tell_padding(param: Var, tokens: Var) -> bool:
    """A mask or a bias in any form, or a length for each row."""
    shape = _shape(param)
    if MASK_NAME.search(param.name):
        return True
    if len(shape) < 2:
        return is_integer(tensor_type(param).dtype)
    return isinstance(shape[-1], Sym) and shape[-1] != _shape(tokens)[1]


@frozen
class _CacheUses:
    """What a function does with the inputs that may be caches, by position."""

    appended: set[int]
    grown: dict[int, int]
    """Those that an attention appends to and returns, each with the axis that grows."""
    cut: set[int]
    """Those that come back cut to a window."""
    buffers: set[int]
    """Those that are written into, and come back as long as they were."""

    @classmethod
    def of(cls, function: Function) -> _CacheUses:
        places: dict[Atom, int] = {param: at for at, param in enumerate(function.params)}
        exprs = {x.var: x.value for x in walk.all_bindings(function.bindings)}
        calls = [expr for expr in exprs.values() if isinstance(expr, Call)]

        def trace(atom: Atom) -> tuple[int | None, list[Call]]:
            """The input that `atom` is moved from, and the ops on the way, the last one first."""
            path = []
            while isinstance(atom, Var) and (expr := exprs.get(atom)) is not None:
                if isinstance(expr, Var):
                    atom = expr
                elif isinstance(expr, Call) and expr.op.role is Role.MOVES and expr.operands:
                    path.append(expr)
                    atom = expr.operands[0]
                else:
                    return None, []
            return (places.get(atom) if isinstance(atom, Var) else None), path

        starts = (trace(call.operands[0])[0] for call in calls if call.op is ops.concat)
        appended = {at for at in starts if at is not None}
        outputs = walk.flatten([function.result])
        results = {x: first.shape or () for x in outputs for first in types.leaves(x.type)[:1]}
        known = {shape for shape in results.values() if None not in shape}
        buffers = {at for at, param in enumerate(function.params) if _shape(param) in known}
        uses = cls(appended, {}, set(), buffers - appended)
        attends = any(call.op is ops.softmax for call in calls)
        for result, shape in results.items():
            at, path = trace(result)
            if at is None:
                continue
            given, steps = _shape(function.params[at]), [call.op for call in path]
            if steps == [ops.concat] and attends and given:
                uses.grown[at] = path[0].attrs["axis"] % len(given)
            elif ops.concat in steps and any(map(_is_capped, shape)):
                uses.cut.add(at)
        return uses


def _is_capped(size: Dim) -> bool:
    if not isinstance(size, Sym):
        return False
    far = dims.substitute(size, dict.fromkeys(dims.symbols_of([size]), _FAR))
    return isinstance(far, int) and far < _FAR // 2
