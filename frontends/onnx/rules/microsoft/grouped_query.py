"""`GroupQueryAttention`: causal attention that keeps its own cache, and counts each row's tokens.

The cache either grows by the new tokens, or is a buffer that is at least `total` long. Each row's
new tokens go after its cached ones, wherever those end, and zeros follow.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from attrs import frozen

from irtest.frontends.common import sizes
from irtest.frontends.common.sizes import Size
from irtest.frontends.onnx.node import OnnxNode, contrib
from irtest.frontends.onnx.rules import heads
from irtest.frontends.onnx.rules.linalg import transposed
from irtest.frontends.onnx.rules.microsoft import rotary
from irtest.ir import Atom


@frozen(eq=False)
class _Step:
    """The lengths of one call."""

    batch: Size
    new: Size
    past: Size
    total: Size
    present: Size
    later: Size
    """0 for a first prompt, which ignores the past and may be padded on the right; else 1."""
    last: Atom | None
    """For each row, where its last token is. `None` where all rows are known to be full."""
    start: Atom | None
    """For each row, where its new tokens begin."""


def _step(n: OnnxNode, query: Atom, past_key: Atom | None, lasts: Atom, length: Atom) -> _Step:
    batch, _, new, _ = sizes.sizes_of(n, query)
    past = sizes.size_of(n, past_key, 2) if past_key else 0
    n.expect(n.rank(length) < 2, f"total_sequence_length must be one number, found {length.type}")
    (total,) = sizes.entries(n, n.op.reshape(length, [1]), 1)
    grown, before = sizes.add(n, past, new), sizes.subtract(n, total, new)
    n.insist(1, total, "total_sequence_length must be positive")
    n.insist(1, new, "there must be a new token")
    n.insist(new, total, "total_sequence_length must count the new tokens")
    misfit = sizes.maximum(n, sizes.subtract(n, total, grown), sizes.subtract(n, grown, total))
    n.insist(
        sizes.minimum(n, sizes.subtract(n, total, past), misfit),
        0,
        "total_sequence_length must be that of the past and the new tokens, or fit in the past",
    )
    n.insist(
        sizes.minimum(n, sizes.minimum(n, batch, new), sizes.add(n, before, 1)),
        1,
        "the batch size must be 1 when several tokens follow a past",
    )
    n.expect(n.rank(lasts) > 0, "seqlens_k must not be a scalar")
    n.insist_equal(sizes.product(n, sizes.sizes_of(n, lasts)), batch, "seqlens_k needs one per row")
    present, later = sizes.maximum(n, total, past), sizes.minimum(n, before, 1)
    if not past_key:
        present, later = new, 0
    if total == grown and sizes.common_entry(n, lasts) == sizes.subtract(n, total, 1):
        return _Step(batch, new, past, total, present, later, None, None)
    last = sizes.reshape(n, n.cast(lasts, "int64"), [batch, 1])
    n.insist(0, last, "seqlens_k is negative, as for a row without tokens")
    n.insist(last, sizes.subtract(n, present, 1), "seqlens_k points past the end of the cache")
    if not past_key:
        return _Step(batch, new, past, total, present, later, last, None)
    cached = n.op.subtract(last, sizes.vector(n, [sizes.subtract(n, new, 1)]))
    start = n.op.multiply(cached, sizes.vector(n, [later]))
    n.insist(0, start, "seqlens_k counts fewer tokens than are new")
    return _Step(batch, new, past, total, present, later, last, start)


def _places(n: OnnxNode, step: _Step) -> Atom:
    """Where the new tokens are in the cache: [new], or [batch, new]."""
    if step.start is None:
        return sizes.counted_from(n, step.past, step.new)
    return n.op.add(step.start, sizes.positions(n, step.new))


def _angles(n: OnnxNode, step: _Step, cos: Atom, sin: Atom, ids: Atom | None) -> list[Atom]:
    rows = sizes.size_of(n, cos, 0)
    if ids is None:
        return [n.op.gather(table, _places(n, step)) for table in (cos, sin)]
    # The kernel reads the ids as one run of numbers, and for a first prompt only the first.
    flat, count = n.op.reshape(ids, [-1]), sizes.multiply(n, step.batch, step.new)
    given = sizes.reshape(n, sizes.cut(n, flat, 0, 0, count), [step.batch, step.new])
    counted = n.op.add(sizes.cut(n, flat, 0, 0, 1), sizes.positions(n, step.new))
    places = n.op.where(n.op.equal(sizes.vector(n, [step.later]), 0), counted, given)
    rotary.given_positions(n, places, rows)
    return [n.op.gather(table, places) for table in (cos, sin)]


def _check_tables(n: OnnxNode, step: _Step, cos: Any, sin: Any, each: int) -> None:
    n.expect(cos and sin, "it needs both cos_cache and sin_cache")
    rows, pairs = rotary.table_rows(n, cos, sin), heads.width(n, cos)
    n.expect(each % 16 == 0, f"with rotary tables the head size must be a multiple of 16: {each}")
    n.expect(
        pairs % 8 == 0 and 2 * pairs <= each,
        f"the tables' width must be a multiple of 8, and at most half the head size: {pairs}",
    )
    n.insist(step.total, rows, "total_sequence_length is beyond the rotary tables")
    if step.last is not None:
        n.insist(step.last, sizes.subtract(n, rows, 1), "seqlens_k is beyond the rotary tables")


def _present(n: OnnxNode, step: _Step, past: Atom | None, new: Atom) -> Atom:
    if past is None:
        return new
    batch, count, _, each = sizes.sizes_of(n, new)
    both = n.op.concat(n.shaped(past, [batch, count, step.past, each], "a past"), new, axis=2)
    if step.start is None:
        return both
    # From its start on, a row skips what is left of the past, and runs on into the zeros.
    spare = sizes.vector(n, [0, 0, sizes.subtract(n, step.present, step.new), 0])
    places = sizes.positions(n, step.present)
    skipped = n.op.add(places, n.op.subtract(sizes.vector(n, [step.past]), step.start))
    taken = n.op.unsqueeze(n.op.where(n.op.less(places, step.start), places, skipped), [1, 3])
    index = n.op.expand(taken, sizes.vector(n, [1, count, 1, 1]))
    return n.op.gather_nd(n.op.pad(both, [0] * 4, spare, 0), index, batch_dims=2)


def _in_row(n: OnnxNode, step: _Step) -> Atom | None:
    """Which keys come before a row's padding: [batch, 1, 1, keys]."""
    if step.last is None:
        return None
    # With one more place, the comparison has both outcomes also where no input may be padded.
    inside = n.op.less_equal(sizes.positions(n, sizes.add(n, step.present, 1)), step.last)
    return n.op.unsqueeze(sizes.cut(n, inside, 1, 0, step.present), [1, 2])


def _weights(n: OnnxNode, step: _Step, scores: Atom, bias: Any, sinks: Any, dtype: str) -> Atom:
    """The share that each query gives each key. One in the padding looks back from the last."""
    causal, window = n.flag("causal", True), n.attr("local_window_size", -1)
    n.require(window != 0 and (causal or window == -1), f"its window is {window}")
    if n.attr("smooth_softmax", -1) == 1 and sinks is None:
        sinks = n.b.atom(np.zeros(n.attr("num_heads"), np.float32))
    scores = sizes.onto(n, "add", scores, bias and _bias(n, step, bias))
    # A bias may itself be the lowest float, and then still beats a key that is not seen.
    hidden: Any = -math.inf if bias else np.finfo(np.float32).min
    seen = inside = _in_row(n, step)
    if causal:
        keys, places = sizes.positions(n, step.present), _places(n, step)
        places = n.op.unsqueeze(places, [1] if n.rank(places) == 1 else [1, 3])
        seen = n.op.less_equal(keys, places)
        seen = n.op.logical_and(seen, inside) if inside else seen
    if seen is None:
        return _softmax(n, scores, sinks)
    if window < 0:
        return _softmax(n, n.op.where(seen, scores, hidden), sinks)
    # Plain float32 takes a tiled path in the kernel, where the window slides on over the padding.
    slides = inside and dtype == "float32" and not sinks and n.attr("softcap", 0.0) <= 0
    if inside and not slides:
        places = n.op.subtract(n.op.reduce_sum(n.cast(seen, "int64"), [-1], keepdims=True), 1)
    seen = n.op.logical_and(seen, n.op.less(n.op.subtract(places, keys), window))
    if not slides:
        return _softmax(n, n.op.where(seen, scores, hidden), sinks)
    # A query that has left all keys behind gives zeros.
    shown = n.cast(seen, "float32")
    if bias:
        # This is -inf, but 0 for such a query, whose softmax would otherwise be NaN.
        hidden = n.op.log(n.op.subtract(1, n.op.reduce_max(shown, [-1], keepdims=True)))
    return n.op.multiply(n.op.softmax(n.op.where(seen, scores, hidden)), shown)


def _bias(n: OnnxNode, step: _Step, bias: Atom) -> Atom:
    """It has a column for each token, and a cache that is a buffer may be longer."""
    n.expect_rank(bias, 4, "attention_bias")
    n.insist_equal(sizes.size_of(n, bias, 2), step.new, "attention_bias needs a row for each query")
    columns = sizes.size_of(n, bias, 3)
    n.insist_equal(columns, step.total, "attention_bias needs a column for each token")
    if step.last is not None:
        # The kernel would read past the end of the row.
        n.insist(step.last, sizes.subtract(n, columns, 1), "seqlens_k is beyond attention_bias")
    if columns == step.present:
        return n.widened(bias)
    spare = sizes.vector(n, [0, 0, 0, sizes.subtract(n, step.present, columns)])
    return n.op.pad(n.widened(bias), [0] * 4, spare, 0)


def _softmax(n: OnnxNode, scores: Atom, sinks: Atom | None) -> Atom:
    """A sink is one more score for each head, whose share of the attention goes nowhere."""
    if sinks is None:
        return n.op.softmax(scores)
    batch, count, queries, keys = sizes.sizes_of(n, scores)
    column = n.op.reshape(n.widened(n.shaped(sinks, [count], "head_sink")), [-1, 1, 1])
    column = n.op.expand(column, sizes.vector(n, [batch, count, queries, 1]))
    return sizes.cut(n, n.op.softmax(n.op.concat(scores, column, axis=3)), 3, 0, keys)


def _in_heads(n: OnnxNode, query: Atom, key: Any, value: Any) -> list[Atom]:
    count, shared = n.attr("num_heads", 0), n.attr("kv_num_heads", 0)
    n.expect(
        min(count, shared) > 0 and count % shared == 0,
        f"num_heads must be a multiple of kv_num_heads, but they are {count} and {shared}",
    )
    n.expect(bool(key) == bool(value), "key and value must both be given, or both be packed")
    n.expect_rank(query, 3, "query")
    hidden = heads.width(n, query)
    each, rest = divmod(hidden, count if key else count + 2 * shared)
    n.expect(not rest and each % 8 == 0, f"the size {hidden} gives no head size that 8 divides")
    if key:
        n.require(n.rank(key) != 3 or n.shape(key)[1] != 0, "it shares another layer's cache")
        shape = [*sizes.sizes_of(n, query, 0, 2), shared * each]
        key, value = n.shaped(key, shape, "key"), n.shaped(value, shape, "value")
    else:
        ends = [0, count * each, (count + shared) * each, hidden]
        query, key, value = (sizes.cut(n, query, 2, *ends[at : at + 2]) for at in range(3))
    return [heads.split(n, query, count), *(heads.split(n, x, shared) for x in (key, value))]


@contrib("GroupQueryAttention")
def group_query_attention(
    n: OnnxNode,
    query: Atom,
    key: Any = None,
    value: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    lasts: Any = None,
    total: Any = None,
    cos: Any = None,
    sin: Any = None,
    ids: Any = None,
    bias: Any = None,
    sinks: Any = None,
) -> list[Atom]:
    n.works_towards(0)
    for name in ("sliding_window_cache", "kv_cache_bit_width", "qk_output"):
        n.choice(name, (0,), 0)
    for name in ("k_quant_type", "v_quant_type"):
        n.choice(name, ("NONE",), "NONE")
    for name in ("qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"):
        n.attr(name)  # Without the norms' weights they have no effect.
    n.require(n.wants(1) and n.wants(2) if past_key else True, "it has a past and no present")
    n.expect(lasts and total, "seqlens_k and total_sequence_length are needed")
    n.expect(bool(past_key) == bool(past_value), "past_key and past_value must go together")
    query, key, value = _in_heads(n, query, key, value)
    step, each = _step(n, query, past_key, lasts, total), heads.width(n, query)
    rotates, interleaved = n.flag("do_rotary"), n.flag("rotary_interleaved")
    if rotates or cos or sin:
        _check_tables(n, step, cos, sin, each)
    if ids is not None:
        n.expect_rank(ids, 2, "position_ids")
        n.insist_equal(sizes.size_of(n, ids, 0), step.batch, "position_ids needs each row")
        n.insist(step.new, sizes.size_of(n, ids, 1), "position_ids needs each token")
    if rotates:
        cos, sin = _angles(n, step, cos, sin, ids)
        query, key = (heads.rotated(n, x, cos, sin, interleaved) for x in (query, key))
    n.works_towards(1)
    key = _present(n, step, past_key, key)
    n.works_towards(2)
    value = _present(n, step, past_value, value)
    n.works_towards(0)

    times = n.attr("num_heads") // n.attr("kv_num_heads")
    keys, values = (heads.repeated(n, n.widened(x), times) for x in (key, value))
    scores = n.op.matmul(n.widened(query), transposed(n, keys))
    scores = n.scaled(scores, n.attr("scale", 0.0) or 1 / math.sqrt(each))
    scores = heads.soft_capped(n, scores, n.attr("softcap", 0.0))
    mixed = n.op.matmul(_weights(n, step, scores, bias, sinks, n.dtype(query)), values)
    return [heads.joined(n, n.cast(mixed, n.dtype(query))), key, value]
