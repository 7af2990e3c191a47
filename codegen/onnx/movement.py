"""Converters of the ops that rearrange, select and make tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest import ops
from irtest.base.errors import Error
from irtest.codegen.onnx.draft import Draft, Value
from irtest.codegen.onnx.table import converts
from irtest.frontends.onnx.tensors import code_of

# The name of each reduction of a scatter, and the opset that brought it.
_SCATTER_REDUCTIONS = {
    "none": (None, 11),
    "add": ("add", 16),
    "multiply": ("mul", 16),
    "max": ("max", 18),
    "min": ("min", 18),
}


@converts("reshape")
def _reshape(g: Draft, x: Value, shape: Value, *, zero_copies: bool) -> Value:
    if zero_copies or (shape.data is not None and shape.data.all()):
        return g.Reshape(x, g.vector(shape))
    g.need(14)
    return g.Reshape(x, g.vector(shape), allowzero=1)


@converts(squeeze="Squeeze", unsqueeze="Unsqueeze")
def _on_axes(op_type: str, g: Draft, x: Value, axes: Value) -> Value:
    # ONNX can read an empty list of axes as all axes, so emit no node for it.
    return g.Identity(x) if axes.shape == (0,) else g.node(op_type, x, g.vector(axes))


@converts(expand="Expand", tile="Tile", slice="Slice")
def _by_vectors(op_type: str, g: Draft, x: Value, *vectors: Value) -> Value:
    return g.node(op_type, x, *map(g.vector, vectors))


@converts("arange")
def _arange(g: Draft, *bounds: Value) -> Value:
    return g.Range(*map(g.scalar, bounds))


@converts("transpose")
def _transpose(g: Draft, x: Value, *, perm: tuple[int, ...]) -> Value:
    return g.Transpose(x, perm=[axis % len(perm) for axis in perm]) if perm else g.Identity(x)


@converts("split")
def _split(g: Draft, x: Value, sizes: Value, *, axis: int) -> tuple[Value, ...]:
    count = int(np.prod(sizes.sizes() or ()))
    return g.several(count, "Split", x, g.vector(sizes), axis=axis) if count else ()


@converts("pad")
def _pad(g: Draft, x: Value, before: Value, after: Value, value: Value, *, mode: str) -> Value:
    if x.rank == 0:
        return g.Identity(x)
    before, after = g.vector(before), g.vector(after)
    if mode == "symmetric" or (mode in ("reflect", "wrap") and _laps(x, before, after)):
        return _pad_by_index(g, x, before, after, mode)
    if before.data is not None and after.data is not None:
        widths = g.constant(np.concatenate([before.data, after.data]))
    else:
        widths = g.Concat(before, after, axis=0)
    if mode == "constant":
        return g.Pad(x, widths, g.scalar(value))
    g.need(19 if mode == "wrap" else 11)
    return g.Pad(x, widths, mode=mode)


def _laps(x: Value, before: Value, after: Value) -> bool:
    """Whether padding is known to be as wide as what it copies, which runtimes may refuse."""
    if x.shape is None or before.data is None or after.data is None:
        return False
    return any(
        isinstance(size, int) and 0 < max(front, back) >= size + min(front, 0) + min(back, 0)
        for size, front, back in zip(x.shape, before.data, after.data, strict=True)
    )


def _pad_by_index(g: Draft, x: Value, before: Value, after: Value, mode: str) -> Value:
    if x.shape is None:
        raise Error(f"{mode} padding needs a tensor of known rank")
    result = x
    for axis, size in enumerate(x.shape):
        known = [vector.data[axis] for vector in (before, after) if vector.data is not None]
        if known == [0, 0]:
            continue
        if isinstance(size, int) and len(known) == 2:
            indices = g.constant(ops.pad(np.arange(size), known[:1], known[1:], 0, mode=mode))
        else:
            widths = (g.Gather(vector, axis) for vector in (before, after))
            indices = _padded_positions(g, g.scalar(g.size_of(x, axis)), *widths, mode=mode)
        result = g.Gather(result, indices, axis=axis)
    return g.Identity(x) if result is x else result


def _padded_positions(g: Draft, size: Value, before: Value, after: Value, *, mode: str) -> Value:
    first = g.Max(g.Neg(before), 0)
    kept = g.Add(g.Sub(size, first), g.Min(after, 0))
    positions = g.Range(g.Neg(g.Max(before, 0)), g.Add(kept, g.Max(after, 0)), 1)
    if mode == "wrap":
        return g.Add(first, g.Mod(positions, kept))
    # A reflection leaves out the element at the edge, and a symmetry repeats it.
    period = g.Max(g.Mul(g.Sub(kept, int(mode == "reflect")), 2), 1)
    phase = g.Mod(positions, period)
    return g.Add(first, g.Min(phase, g.Sub(g.Sub(period, phase), int(mode == "symmetric"))))


def _indices(g: Draft, indices: Value) -> Value:
    return indices if indices.dtype == "int32" else g.cast(indices, "int64")


@converts(gather="Gather", gather_elements="GatherElements")
def _gather(op_type: str, g: Draft, x: Value, indices: Value, *, axis: int) -> Value:
    return g.node(op_type, x, _indices(g, indices), axis=axis)


@converts("gather_nd")
def _gather_nd(g: Draft, x: Value, indices: Value, *, batch_dims: int) -> Value:
    return g.GatherND(x, g.cast(indices, "int64"), batch_dims=batch_dims or None)


def _reduction(g: Draft, reduction: str) -> str | None:
    name, opset = _SCATTER_REDUCTIONS[reduction]
    g.need(opset)
    return name


@converts("scatter_elements")
def _scatter_elements(
    g: Draft, x: Value, indices: Value, updates: Value, *, axis: int, reduction: str
) -> Value:
    combine = _reduction(g, reduction)
    return g.ScatterElements(x, _indices(g, indices), updates, axis=axis, reduction=combine)


@converts("scatter_nd")
def _scatter_nd(g: Draft, x: Value, indices: Value, updates: Value, *, reduction: str) -> Value:
    return g.ScatterND(x, g.cast(indices, "int64"), updates, reduction=_reduction(g, reduction))


@converts(random_uniform="RandomUniform", random_normal="RandomNormal")
def _random(op_type: str, g: Draft, shape: Value, key: Value, *, dtype: str, stream: int) -> Value:
    drawn = dtype if dtype in ("float16", "float64") else "float32"
    options: dict[str, Any] = {"gives": drawn, "dtype": code_of(drawn), "seed": _seed_in(key)}
    if shape.data is not None and shape.data.size:
        result = g.node(op_type, shape=shape.data.reshape(-1).tolist(), **options)
    else:
        like = g.ConstantOfShape(g.vector(shape), gives="float32")
        result = g.node(f"{op_type}Like", like, **options)
    g.bypassed.append(key)
    # ONNX has no streams or keys. Our frontend reads this note, and draws the same numbers again.
    note = f"irtest.stream={stream}"
    if options["seed"] is None and key.data is not None and key.data.any():
        note += f" key={','.join(map(str, key.data.flat))}"
    g.graph.nodes[-1].doc = note
    return g.cast(result, dtype)


def _seed_in(key: Value) -> float | None:
    """The ONNX frontend ends a key with the bits of the node's seed and a 1, if it has a seed."""
    is_joined = key.producer is not None and key.producer.op_type == "Concat"
    parts = key.producer.inputs if key.producer and is_joined else [key]
    known = [part.data for part in parts if part is not None and part.data is not None]
    numbers = [int(number) for data in known for number in data.flat]
    if len(numbers) != 2 or numbers[1] != 1:
        return None
    return float(np.array(numbers[0]).view(np.float64))
