"""The steps of attention, each spelled as exporters do, so that its values pair with theirs."""

from __future__ import annotations

from irtest.frontends.common import sizes
from irtest.frontends.onnx.node import OnnxNode, lowers
from irtest.ir import Atom

_SWAP = (0, 2, 1, 3)


def width(n: OnnxNode, x: Atom) -> int:
    return n.fixed(n.shape(x)[-1], "its hidden size")


def split(n: OnnxNode, x: Atom, heads: int) -> Atom:
    """[batch, length, hidden] as [batch, head, length, width]."""
    n.expect_rank(x, 3)
    hidden = width(n, x)
    n.expect(heads > 0 and hidden % heads == 0, f"{heads} heads do not divide the size {hidden}")
    shape = [*sizes.sizes_of(n, x, 0, 2), heads, hidden // heads]
    return n.op.transpose(sizes.reshape(n, x, shape), perm=_SWAP)


def joined(n: OnnxNode, x: Atom) -> Atom:
    """The reverse of `split`."""
    batch, heads, length, each = sizes.sizes_of(n, x)
    shape = [batch, length, sizes.multiply(n, heads, each)]
    return sizes.reshape(n, n.op.transpose(x, perm=_SWAP), shape)


def repeated(n: OnnxNode, x: Atom, times: int) -> Atom:
    """Each head of keys or values, once for each head of queries that shares it."""
    if times == 1:
        return x
    batch, heads, length, each = sizes.sizes_of(n, x)
    copies = n.op.expand(n.op.unsqueeze(x, [2]), [1, 1, times, 1, 1])
    return sizes.reshape(n, copies, [batch, sizes.multiply(n, heads, times), length, each])


def soft_capped(n: OnnxNode, scores: Atom, cap: float) -> Atom:
    return n.op.multiply(n.op.tanh(n.op.divide(scores, cap)), cap) if cap > 0 else scores


def _for_each_channel(n: OnnxNode, angles: Atom, interleaved: bool) -> Atom:
    """A cosine or sine for each pair of channels, laid over all heads and both of each pair."""
    if interleaved:
        column = n.op.unsqueeze(angles, [-1])
        shape = [*sizes.sizes_of(n, angles, 0, -1), 2 * width(n, angles)]
        angles = sizes.reshape(n, n.op.concat(column, column, axis=-1), shape)
    else:
        angles = n.op.concat(angles, angles, axis=-1)
    return n.op.unsqueeze(angles, [1]) if n.rank(angles) == 3 else angles


def rotated(n: OnnxNode, x: Atom, cos: Atom, sin: Atom, interleaved: bool) -> Atom:
    """The heads x, turned by angles of the shape [batch, length, pairs] or [length, pairs].

    Channels past those pairs stay as they are.
    """
    pairs, whole = width(n, cos), width(n, x)
    part = n.widened(x if 2 * pairs == whole else sizes.cut(n, x, 3, 0, 2 * pairs))
    cos, sin = (_for_each_channel(n, n.widened(table), interleaved) for table in (cos, sin))
    if interleaved:
        even, odd = (n.op.unsqueeze(sizes.cut(n, part, 3, at, 2 * pairs, 2), [4]) for at in (0, 1))
        partners = sizes.reshape_like(n, n.op.concat(n.op.negative(odd), even, axis=4), part)
    else:
        first, second = (sizes.cut(n, part, 3, at, at + pairs) for at in (0, pairs))
        partners = n.op.concat(n.op.negative(second), first, axis=3)
    terms = sizes.onto(n, "multiply", part, cos), sizes.onto(n, "multiply", partners, sin)
    turned = n.cast(n.op.add(*terms), n.dtype(x))
    if 2 * pairs == whole:
        return turned
    return n.op.concat(turned, sizes.cut(n, x, 3, 2 * pairs, whole), axis=3)


@lowers("RotaryEmbedding")
def rotary_embedding(n: OnnxNode, x: Atom, cos: Atom, sin: Atom, ids: Atom | None = None) -> Atom:
    count = n.attr("num_heads", 0)
    heads = x if n.rank(x) == 4 else split(n, x, count)
    channels = n.attr("rotary_embedding_dim", 0) or width(n, heads)
    fits = 2 * width(n, cos) == 2 * width(n, sin) == channels <= width(n, heads)
    n.require(fits, "its tables do not have a column for each pair of channels")
    if ids is not None:
        cos, sin = n.op.gather(cos, ids), n.op.gather(sin, ids)
    n.require(n.rank(cos) == n.rank(sin) == 3, "it does not have angles for each token")
    turned = rotated(n, heads, cos, sin, n.flag("interleaved"))
    return turned if n.rank(x) == 4 else joined(n, turned)
