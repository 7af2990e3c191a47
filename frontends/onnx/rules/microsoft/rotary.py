"""Rotary position embeddings."""

from __future__ import annotations

from irtest.frontends.common import sizes
from irtest.frontends.common.sizes import Size
from irtest.frontends.onnx.node import OnnxNode, contrib
from irtest.frontends.onnx.rules import heads
from irtest.ir import Atom

_BEYOND = "a position lies beyond the rotary tables"


def table_rows(n: OnnxNode, cos: Atom, sin: Atom) -> Size:
    n.expect_rank(cos, 2, "cos_cache")
    n.shaped(sin, sizes.sizes_of(n, cos), "sin_cache")
    return sizes.size_of(n, cos, 0)


def given_positions(n: OnnxNode, ids: Atom, rows: Size) -> Atom:
    """Positions that must lie in the tables. Our gather would count a negative one from the end."""
    n.insist(0, ids, "a position is negative")
    n.insist(ids, sizes.subtract(n, rows, 1), _BEYOND)
    return ids


def positions_from(n: OnnxNode, first: Atom, length: Size, rows: Size) -> Atom:
    (start,) = sizes.entries(n, first, 1)
    n.insist(0, start, "a position is negative")
    n.insist(sizes.add(n, start, length), rows, _BEYOND)
    return sizes.counted_from(n, start, length)


@contrib("RotaryEmbedding")
def rotary_embedding(n: OnnxNode, x: Atom, ids: Atom, cos: Atom, sin: Atom) -> Atom:
    n.attr("scale")  # The kernel ignores it.
    n.expect(n.rank(x) in (3, 4), f"the input must have rank 3 or 4, found {x.type}")
    rows, channels = table_rows(n, cos, sin), 2 * heads.width(n, cos)
    count, stated = n.attr("num_heads", 0), n.attr("rotary_embedding_dim", 0)
    n.expect(count > 0 or not stated, "rotary_embedding_dim needs num_heads")
    n.require(channels and stated in (0, channels), "its tables do not fit rotary_embedding_dim")
    split = x if n.rank(x) == 4 else heads.split(n, x, count or heads.width(n, x) // channels)
    batch, found, length, _ = sizes.sizes_of(n, split)
    fits = channels <= heads.width(n, split) if stated else channels == heads.width(n, split)
    n.require(fits, "its tables do not fit its heads")
    n.require(count in (0, found) or not isinstance(found, int), "num_heads does not fit its input")
    n.insist_equal(count or found, found, "the input must have num_heads heads")
    packed = n.flag("is_packed_batching")
    if n.rank(ids) < 2:
        places = positions_from(n, n.op.reshape(ids, [1]), length, rows)
    else:
        places = given_positions(n, n.shaped(ids, [batch, length], "position_ids"), rows)
        if not packed:
            # This is no size condition, since positions that count the tokens end here anyway.
            too_many = "there are more tokens than the rotary tables have rows"
            n.insist(sizes.positions(n, length), sizes.subtract(n, rows, 1), too_many)
    angles = n.op.gather(cos, places), n.op.gather(sin, places)
    turned = heads.rotated(n, split, *angles, n.flag("interleaved"))
    return turned if n.rank(x) == 4 else heads.joined(n, turned)
