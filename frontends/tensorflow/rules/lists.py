"""Tensor lists of a fixed length and one element shape, as recurrent layers and `tf.scan` use."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from irtest.frontends.common import sizes
from irtest.frontends.common.node import Unsupported
from irtest.frontends.tensorflow.node import TfNode, lowers, rule, zero
from irtest.frontends.tensorflow.rules.indexing import from_the_front
from irtest.frontends.tensorflow.tensors import tensor_dtype
from irtest.frontends.tensorflow.values import TfList
from irtest.ir import Atom

rule("TensorListLength", lambda n, items: n.cast(items.length, "int32"), numeric=False)


def with_zeros(n: TfNode, items: TfList, shape: Sequence[sizes.Size]) -> TfList:
    """The list with a stack. TensorFlow too reads an element that was never set as zeros."""
    whole = sizes.vector(n, [*sizes.entries(n, items.length, 1), *shape])
    return evolve(items, stack=n.op.expand(zero(items.dtype), whole))


def _stack(items: TfList) -> Atom:
    if items.stack is None:
        raise Unsupported("the shape of the list's elements is unknown")
    return items.stack


@lowers("TensorListReserve", numeric=False)
def reserve(n: TfNode, element_shape: Atom, length: Atom) -> TfList:
    items = TfList(tensor_dtype(n.attr("element_dtype")), length, None)
    shape = sizes.entries(n, element_shape)
    known = all(sizes.at_most(0, size) for size in shape)
    return with_zeros(n, items, shape) if known else items


@lowers("TensorListFromTensor", numeric=False)
def from_tensor(n: TfNode, x: Atom, element_shape: Atom) -> TfList:
    return TfList(n.dtype(x), sizes.as_scalar(n, sizes.size_of(n, x, 0)), x)


@lowers("TensorListStack", numeric=False)
def stack(n: TfNode, items: TfList, element_shape: Atom) -> Atom:
    if (count := n.attr("num_elements")) != -1:
        n.insist_equal(sizes.entries(n, items.length, 1)[0], count)
    return n.b.bind(_stack(items))


@lowers("TensorListGetItem", numeric=False)
def get_item(n: TfNode, items: TfList, index: Atom, element_shape: Atom) -> Atom:
    return n.op.gather(_stack(items), from_the_front(n, index))


@lowers("TensorListSetItem", numeric=False)
def set_item(n: TfNode, items: TfList, index: Atom, item: Atom) -> TfList:
    n.require(not n.attr("resize_if_index_out_of_bounds"), "the list may grow")
    if items.stack is None:
        items = with_zeros(n, items, sizes.sizes_of(n, item))
    same = n.shape(_stack(items))[1:] == n.shape(item) and None not in n.shape(item)
    n.require(same, "the list's elements may differ in shape")
    place = n.op.reshape(from_the_front(n, index), [1, 1])
    return evolve(items, stack=n.op.scatter_nd(_stack(items), place, n.op.unsqueeze(item, [0])))
