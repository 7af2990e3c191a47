"""Seeded nodes of com.microsoft, some with a size that is off, against onnxruntime's kernels."""

import ml_dtypes
import numpy as np
import pytest

from tests.frontends.onnx.rules.kernels import floats, like_the_kernel, one_node


class Draws:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def floats(self, *shape):
        return floats(self.rng, *shape)

    def bytes(self, *shape, dtype="uint8"):
        return self.rng.integers(0, 256, shape).astype(dtype)

    def maybe(self, x):
        return self.pick(x, None)

    def nearly(self, *shape):
        """Mostly this shape, and sometimes one that would broadcast to it."""
        shape = list(shape)
        if self.rng.random() < 0.08:
            shape[self.rng.integers(len(shape))] = 1
        return self.floats(*shape)


def transposed_product(seed):
    d = Draws(seed)
    shapes = [
        [*d.pick([], [], [2], [3], [3, 2]), *d.pick([3], [3, 3], [3, 2], [2, 3])] for _ in "ab"
    ]
    attrs = {f"trans{side}": d.pick(0, 1) for side in "AB"}
    attrs |= {f"transBatch{side}": d.pick(0, 0, 0, 1) for side in "AB"}
    return one_node("FusedMatMul", [d.floats(*shape) for shape in shapes], alpha=0.5, **attrs)


def integer_product(seed):
    d = Draws(seed)
    rows, y = d.pick([2], [2, 2]), d.bytes(4, 3, dtype=d.pick("uint8", "int8")) // 4
    scales = [d.floats(*d.pick([], [1], [1, 1], [3], [1, 3], [2, 1])) / 64 for _ in "ab"]
    zero, bias = d.maybe(d.bytes(*d.pick([], [3]), dtype=y.dtype)), d.maybe(d.floats(3))
    if seed % 3 == 0:
        return one_node("DynamicQuantizeMatMul", [d.floats(*rows, 4), y, scales[0], zero, bias])
    inputs = [d.bytes(*rows, 4), y, *scales, d.maybe(d.bytes(*d.pick([], [1], [2]))), zero, bias]
    return one_node("MatMulIntegerToFloat", inputs, constants=d.pick([], [1]))


def skip_norm(seed):
    d = Draws(seed)
    shapes = [[4], [3, 4], [3, 4], [1, 4], [1, 3, 4], [2, 3, 4], [2, 3, 4], [4, 3, 4], [2, 1, 4]]
    inputs = [d.floats(*d.pick(*shapes)), d.floats(*d.pick(*shapes)), d.nearly(4)]
    inputs += [d.maybe(d.nearly(4)) for _ in range(1 + seed % 2)]
    return one_node(
        f"Skip{'' if seed % 2 else 'Simplified'}LayerNormalization", inputs, d.pick(1, 4)
    )


def four_bit_product(seed):
    d = Draws(seed)
    bits, block, depth = d.pick(2, 4, 4, 8), d.pick(16, 32, 64, 24), d.pick(32, 40, 128)
    blocks, dtype = -(-depth // block), d.pick("float32", "float32", "float16")
    zeros = d.pick(None, d.bytes(5, -(-blocks * bits // 8)))
    x = d.floats(*d.pick([1], [2, 3]), depth) * d.pick(1, 1, 0)
    inputs = [x, d.bytes(5, blocks, block * bits // 8), d.floats(5, blocks) / 2**bits, zeros, None]
    inputs = [x if x is None or x.dtype.kind == "u" else x.astype(dtype) for x in inputs]
    inputs += [d.maybe(d.floats(5).astype(dtype))]
    attrs = {"K": depth, "N": 5, "bits": bits, "block_size": block}
    attrs["accuracy_level"], constants = d.pick(0, 2, 3, 4, 4, 4), d.pick([], [1, 2, 3], [1, 2, 3])
    return *one_node("MatMulNBits", inputs, 1, constants, **attrs), 2e-5 if dtype[
        -1
    ] == "2" else 0.02


def quantised_lookup(seed):
    d = Draws(seed)
    dtype = d.pick(np.uint8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn)
    bits = d.pick(2, 4, 8) if dtype == np.uint8 else 4
    shape, block = [5, *d.pick([], [3]), d.pick(16, 40)], d.pick(16, 32, 32, 8)
    blocks, each = -(-shape[-1] // block), 8 // bits if dtype == np.uint8 else 1
    table = d.bytes(*shape[:-1], shape[-1] // each)
    zeros = d.bytes(*shape[:-1], -(-blocks // each))
    if dtype != np.uint8:
        table, zeros = ((x % 8).astype("f4").astype(dtype) for x in (table, zeros))
    arrays = [table, d.nearly(*shape[:-1], blocks), d.maybe(zeros)]
    axes = {"gather_axis": 0, "quantize_axis": -1}
    if d.pick(0, 0, 1):
        arrays = [x if x is None else np.ascontiguousarray(x.T) for x in arrays]
        axes = {"gather_axis": len(shape) - 1, "quantize_axis": 0}
    indices = d.rng.integers(-7, 7, d.pick([4], [2, 3])).astype(d.pick("int32", "int64"))
    inputs = [arrays[0], indices, *arrays[1:]]
    return one_node(
        "GatherBlockQuantized", inputs, 1, [0, 2, 3], bits=bits, block_size=block, **axes
    )


def experts(seed):
    d = Draws(seed)
    name, tokens = d.pick("relu", "gelu", "silu", "identity", "swiglu"), d.pick([5], [2, 3])
    attrs = {"k": d.pick(1, 2, 4, 5), "normalize_routing_weights": d.pick(0, 1)}
    if name == "swiglu":
        attrs |= {"swiglu_fusion": 1}
        attrs |= d.pick({}, {"swiglu_limit": 1.5, "activation_alpha": 1.7, "activation_beta": 1.0})
    inner = 12 if name == "swiglu" else 6
    logits = d.nearly(int(np.prod(tokens)), 4)
    inputs = [d.floats(*tokens, 8), logits, d.floats(4, inner, 8), d.maybe(d.nearly(4, inner))]
    inputs += [d.floats(4, 8, 6), d.maybe(d.nearly(4, 8))]
    return one_node("MoE", inputs, 1, [2, 3, 4, 5], seed % 3 == 0, activation_type=name, **attrs)


def _mask_and_bias(d, batch, new, total):
    mask = d.nearly(batch, *d.pick([], [new]), total) > -0.5
    bias = d.nearly(d.pick(1, batch), d.pick(1, 2), new, total)
    return d.maybe(np.int32(mask) if mask.shape[1:] != (1,) else None), d.maybe(bias)


def multi_head(seed):
    d = Draws(seed)
    batch, new, past, causal = d.pick(1, 2), d.pick(1, 3), d.pick(None, 0, 4), d.pick(0, 1)
    keys = new if causal or past is not None else d.pick(new, 5)
    inputs = [d.floats(batch, new, 8), *(d.floats(d.pick(*[batch] * 12, 1), keys, 8) for _ in "kv")]
    inputs += [d.maybe(d.floats(24)), *_mask_and_bias(d, batch, new, keys + (past or 0))]
    inputs += [] if past is None else [d.floats(batch, 2, past, 4) for _ in "kv"]
    attrs = {"num_heads": 2, "unidirectional": causal, "mask_filter_value": -3.0}
    return one_node("MultiHeadAttention", inputs, 1 if past is None else 3, **attrs)


def projecting(seed):
    d = Draws(seed)
    batch, new, past = d.pick(1, 2), d.pick(1, 3), d.pick(None, 0, 4)
    mask, bias = _mask_and_bias(d, batch, new, new + (past or 0))
    inputs = [d.floats(batch, new, 8), d.floats(8, 24) / 3, d.floats(24), mask]
    inputs += [None if past is None else d.nearly(2, batch, 2, past, 4), bias]
    attrs = {"num_heads": 2, "unidirectional": d.pick(0, 1), "mask_filter_value": -3.0}
    return one_node("Attention", inputs, 2, d.pick([], [1, 2]), **attrs)


KINDS = [
    *(transposed_product, integer_product, skip_norm, four_bit_product, quantised_lookup),
    *(experts, multi_head, projecting),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "seeds", [range(24), pytest.param(range(24, 300), marks=pytest.mark.slow)], ids=str
)
def test_a_node_gives_and_refuses_what_its_kernel_does(kind, seeds):
    ran = [like_the_kernel(*kind(seed)) for seed in seeds]
    assert any(ran)
    assert not all(ran) or len(seeds) < 100
