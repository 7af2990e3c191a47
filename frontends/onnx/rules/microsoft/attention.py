"""The attention and embedding layers that onnxruntime's transformer optimiser fuses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, contrib
from irtest.frontends.onnx.rules import heads
from irtest.frontends.onnx.rules.linalg import transposed
from irtest.frontends.onnx.rules.microsoft.fusions import CONTRIB_EPSILON
from irtest.frontends.onnx.rules.normalization import scaled_and_shifted
from irtest.ir import Atom


def _natural(n: OnnxNode, x: Atom, what: str) -> Atom:
    """x, none of which may be negative. Our gather would count from the end."""
    n.insist(0, n.cast(x, "int64"), f"{what} is negative")
    return x


def _in_heads(n: OnnxNode, x: Atom) -> Atom:
    n.require(n.rank(x) == 3, "its query, key and value are packed")
    return heads.split(n, x, n.attr("num_heads", 0))


def _like(n: OnnxNode, x: Atom, other: Atom, what: str) -> Atom:
    """The heads x, which may differ from `other` only in their length."""
    n.expect_rank(x, 4, what)
    batch, count, _, each = sizes.sizes_of(n, other)
    return n.shaped(x, [batch, count, sizes.size_of(n, x, 2), each], what)


def _after(n: OnnxNode, past: Atom, new: Atom) -> Atom:
    return n.op.concat(_like(n, past, new, "the past"), new, axis=2)


def _thirds(n: OnnxNode, x: Atom, widths: list[int]) -> list[Atom]:
    n.require(
        len(widths) == 3 and sum(widths) == heads.width(n, x), "its hidden sizes do not add up"
    )
    ends = [0, widths[0], widths[0] + widths[1], sum(widths)]
    return [sizes.cut(n, x, -1, ends[at], ends[at + 1]) for at in range(3)]


def _unpadded(n: OnnxNode, mask: Atom, scores: Atom) -> Atom:
    """Where the scores count. A vector holds each row's length; in other masks, 1 keeps a key."""
    batch, _, queries, keys = sizes.sizes_of(n, scores)
    if n.rank(mask) == 1:
        n.require(n.shape(mask)[0] == batch, "its mask may hold more than the lengths")
        mask = _natural(n, mask, "a length") if n.op_type == "Attention" else mask
        lengths = sizes.reshape(n, n.cast(mask, "int64"), [batch, 1, 1, 1])
        return n.op.less(sizes.positions(n, keys), lengths)
    n.require(n.rank(mask) in (2, 3), f"its mask has rank {n.rank(mask)}")
    # onnxruntime's Attention ignores such a mask.
    n.require(n.shape(mask)[1:] != (1,) or keys == 1, "its mask has one column")
    rows = queries if n.rank(mask) == 3 else 1
    mask = n.shaped(mask, [batch, *[rows] * (n.rank(mask) - 2), keys], "the mask")
    return n.op.greater(sizes.reshape(n, mask, [batch, 1, rows, keys]), 0)


def _causal(n: OnnxNode, scores: Atom) -> Atom:
    """The queries stand for the last of the keys, and see none that follows them."""
    queries, keys = sizes.sizes_of(n, scores, 2)
    past = sizes.vector(n, [sizes.subtract(n, keys, queries)])
    places = n.op.unsqueeze(n.op.add(sizes.positions(n, queries), past), [1])
    return n.op.less_equal(sizes.positions(n, keys), places)


def _attended(n: OnnxNode, query: Atom, key: Atom, value: Atom, mask: Any, addend: Any) -> Atom:
    dtype = n.dtype(query)
    key = _like(n, key, query, "key")
    value = n.shaped(value, [*sizes.sizes_of(n, key, 0, 3), heads.width(n, value)], "value")
    query, key, value = (n.widened(x) for x in (query, key, value))
    scale = n.attr("scale", 0.0) or 1 / math.sqrt(heads.width(n, query))
    scores = n.scaled(n.op.matmul(query, transposed(n, key)), scale)
    penalty, zero = None, n.number(0, scores)
    filtered = n.attr("mask_filter_value", -10000.0)
    if mask is not None:
        penalty = n.op.where(_unpadded(n, mask, scores), zero, filtered)
    if n.flag("unidirectional"):
        lowest = float(np.finfo(np.float32).min)
        penalty = n.op.where(_causal(n, scores), penalty or zero, lowest)
    if addend is not None:
        shape = [*sizes.sizes_of(n, addend, 0, 2), *sizes.sizes_of(n, scores, 2)]
        penalty = n.plus(n.widened(n.shaped(addend, shape, "attention_bias")), penalty)
    mixed = n.op.matmul(n.op.softmax(sizes.onto(n, "add", scores, penalty)), value)
    return heads.joined(n, n.cast(mixed, dtype))


@contrib("Attention")
def attention(
    n: OnnxNode,
    x: Atom,
    weights: Atom,
    bias: Atom | None = None,
    mask: Atom | None = None,
    past: Atom | None = None,
    addend: Atom | None = None,
) -> list[Atom | None]:
    for unused in ("do_rotary", "past_present_share_buffer"):
        n.choice(unused, (0,), 0)
    widths = list(n.attr("qkv_hidden_sizes", [heads.width(n, weights) // 3] * 3))
    biases = [None] * 3 if bias is None else _thirds(n, bias, widths)
    # Emit three products, so that each can pair with one in the unfused graph.
    query, key, value = (
        _in_heads(n, n.plus(n.op.matmul(x, part), shift))
        for part, shift in zip(_thirds(n, weights, widths), biases, strict=True)
    )
    if past is not None:
        n.require(n.wants(1), "it has a past and no present")
        n.expect(addend is None, "it cannot have both a past and an attention_bias")
        past = n.shaped(past, [2, *sizes.sizes_of(n, past, 1)], "the past")
        key, value = _after(n, n.op.gather(past, 0), key), _after(n, n.op.gather(past, 1), value)
    result = _attended(n, query, key, value, mask, addend)
    if not n.wants(1):
        return [result]
    n.require(widths[1] == widths[2], "its keys and values differ in width")
    return [result, n.op.concat(n.op.unsqueeze(key, [0]), n.op.unsqueeze(value, [0]))]


@contrib("MultiHeadAttention")
def multi_head_attention(
    n: OnnxNode,
    query: Atom,
    key: Any = None,
    value: Any = None,
    bias: Atom | None = None,
    mask: Atom | None = None,
    addend: Atom | None = None,
    past_key: Any = None,
    past_value: Any = None,
) -> list[Atom]:
    n.require(key and value, "its query, key and value are packed")
    n.require(bool(past_key) == bool(past_value), "it has half a past")
    if n.attr("unidirectional", 0):
        length = n.shape(query)[1]
        same = length is not None and length == n.shape(key)[-2]
        n.require(same, "it is causal, and may have more keys than queries")
    widths = [heads.width(n, query), heads.width(n, query), heads.width(n, value)]
    if n.rank(key) == 4:
        # The cache of a cross-attention, whose bias is already in it.
        n.require(not (past_key or n.wants(1) or n.wants(2)), "it has two caches")
        shift = bias and sizes.cut(n, bias, 0, 0, widths[0])
        return [_attended(n, _in_heads(n, n.plus(query, shift)), key, value, mask, addend)]
    biases = [None] * 3 if bias is None else _thirds(n, bias, widths)
    query, key, value = (
        _in_heads(n, n.plus(x, shift)) for x, shift in zip((query, key, value), biases, strict=True)
    )
    if past_key:
        n.require(n.wants(1) and n.wants(2), "it has a past and no present")
        key, value = _after(n, past_key, key), _after(n, past_value, value)
    return [_attended(n, query, key, value, mask, addend), key, value]


@contrib("EmbedLayerNormalization")
def embed_layer_norm(
    n: OnnxNode,
    ids: Atom,
    segments: Any = None,
    word_table: Any = None,
    place_table: Any = None,
    segment_table: Any = None,
    scale: Any = None,
    shift: Any = None,
    mask: Atom | None = None,
    places: Atom | None = None,
) -> list[Atom | None]:
    n.require(word_table and place_table and scale, "a table or the scale is missing")
    n.require(bool(segments) == bool(segment_table), "it has segments or their table, not both")
    n.attr("mask_index_type")  # Only shape inference reads it.
    places = (
        _natural(n, places, "a position")
        if places
        else sizes.positions(n, sizes.size_of(n, ids, 1))
    )
    words = n.op.gather(word_table, _natural(n, ids, "an id"))
    total = sizes.onto(n, "add", words, n.op.gather(place_table, places))
    if segments:
        total = sizes.onto(
            n, "add", total, n.op.gather(segment_table, _natural(n, segments, "a segment"))
        )
    normal = n.op.layer_norm(total, epsilon=n.attr("epsilon", CONTRIB_EPSILON))
    lengths = _lengths(n, ids, mask) if n.wants(1) else None
    return [scaled_and_shifted(n, normal, scale, shift), lengths, total]


def _lengths(n: OnnxNode, ids: Atom, mask: Atom | None) -> Atom:
    if mask is None:
        return n.op.expand(np.int32(0), sizes.vector(n, [sizes.size_of(n, ids, 0)]))
    return n.op.reduce_sum(n.cast(n.op.equal(mask, 1), "int32"), [1])
