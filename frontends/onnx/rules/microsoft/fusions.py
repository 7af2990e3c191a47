"""The fusions that onnxruntime's optimiser writes, as the ops that they replace."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.frontends.common import sizes
from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx.node import OnnxNode, contrib
from irtest.frontends.onnx.rules import quantization
from irtest.frontends.onnx.rules.activations import FORMULAS
from irtest.frontends.onnx.rules.convolution import conv
from irtest.frontends.onnx.rules.linalg import gemm, transposed
from irtest.frontends.onnx.rules.normalization import rms_normalised, scaled_and_shifted
from irtest.ir import Atom

# The defaults of onnxruntime's schemas, which are float32.
CONTRIB_EPSILON = float(np.float32(1e-12))
_QUICK_GELU_ALPHA = float(np.float32(1.702))

_PLAIN_ACTIVATIONS = ("Relu", "Sigmoid", "Softplus", "Tanh")

contrib("QuantizeLinear")(quantization.quantize)
contrib("DequantizeLinear")(quantization.dequantize)


@contrib("Gelu", "BiasGelu", "FastGelu")
def gelu(n: OnnxNode, x: Atom, bias: Atom | None = None) -> Atom:
    return n.op.gelu(n.plus(x, bias), tanh=n.op_type == "FastGelu")


@contrib("QuickGelu")
def quick_gelu(n: OnnxNode, x: Atom) -> Atom:
    return FORMULAS["Swish"][0](n.op, x, n.attr("alpha", _QUICK_GELU_ALPHA))


def _arranged(n: OnnxNode, x: Atom, side: str) -> Atom:
    rolled, swapped = n.attr(f"transBatch{side}", 0), n.attr(f"trans{side}", 0)
    if not (rolled or swapped) or n.rank(x) < 2:
        return x
    perm = list(range(n.rank(x)))
    if rolled:
        perm = [*perm[1:-1], 0, perm[-1]]
    if swapped:
        perm[-2:] = perm[-1], perm[-2]
    return n.op.transpose(x, perm=perm)


@contrib("FusedMatMul", "TransposeMatMul")
def fused_matmul(n: OnnxNode, x: Atom, y: Atom) -> Atom:
    return n.scaled(n.op.matmul(_arranged(n, x, "A"), _arranged(n, y, "B")), n.attr("alpha", 1.0))


def _activated(n: OnnxNode, x: Atom, parameters: Any) -> Atom:
    name = n.attr("activation", "")
    if name in ("", *_PLAIN_ACTIVATIONS) and not parameters:
        return n.b.call(name.lower(), x) if name else x
    if name == "Clip" and len(parameters) == 2:
        return n.op.clip(x, *parameters)
    if name in FORMULAS and len(parameters) == len(FORMULAS[name][1]):
        return FORMULAS[name][0](n.op, x, *parameters)
    raise Unsupported(f"its activation is {name!r} with the parameters {list(parameters)}")


@contrib("FusedGemm")
def fused_gemm(n: OnnxNode, x: Atom, y: Atom, addend: Atom | None = None) -> Atom:
    names = FORMULAS[n.attr("activation")][1] if n.attr("activation") in FORMULAS else ()
    given = (n.attr(f"activation_{name}") for name in names)
    return _activated(n, gemm(n, x, y, addend), [value for value in given if value is not None])


@contrib("FusedConv")
def fused_conv(n: OnnxNode, x: Atom, weight: Atom, bias: Any = None, addend: Any = None) -> Atom:
    return _activated(n, n.plus(conv(n, x, weight, bias), addend), n.attr("activation_params", ()))


@contrib("SkipLayerNormalization")
def skip_layer_norm(
    n: OnnxNode, x: Atom, skip: Atom, scale: Atom, shift: Any = None, bias: Any = None
) -> list[Atom | None]:
    total = n.op.add(n.plus(x, bias), skip)
    normal = n.op.layer_norm(total, epsilon=n.attr("epsilon", CONTRIB_EPSILON))
    return [scaled_and_shifted(n, normal, scale, shift), None, None, total]


@contrib("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    n: OnnxNode, x: Atom, skip: Atom, scale: Atom, bias: Any = None
) -> list[Atom | None]:
    total = n.op.add(n.plus(x, bias), skip)
    normal = rms_normalised(n, total, scale, -1, n.attr("epsilon", CONTRIB_EPSILON))
    return [normal, None, None, total]


@contrib("MatMulIntegerToFloat")
def integer_matmul_to_float(
    n: OnnxNode,
    x: Atom,
    y: Atom,
    x_scale: Atom,
    y_scale: Atom,
    x_zero: Atom | None = None,
    y_zero: Atom | None = None,
    bias: Atom | None = None,
) -> Atom:
    n.require(n.b.operand(x_scale).size == 1, "its first operand has a scale per row")
    total = n.cast(quantization.integer_matmul(n, x, y, x_zero, y_zero), n.dtype(y_scale))
    return n.plus(n.op.multiply(total, n.op.multiply(x_scale, y_scale)), bias)


@contrib("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    n: OnnxNode, x: Atom, y: Atom, y_scale: Atom, y_zero: Any = None, bias: Any = None
) -> Atom:
    quantised, scale, zero = quantization.dynamic_quantize(n, x)
    return integer_matmul_to_float(n, quantised, y, scale, y_scale, zero, y_zero, bias)


def _unpacked(n: OnnxNode, packed: Atom, bits: int, rows: int, columns: int) -> Atom:
    """A matrix whose rows are packed into bytes, lowest bits first."""
    n.require(n.dtype(packed) == "uint8", f"it packs into {n.dtype(packed)}")
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    shifted = n.op.right_shift(n.op.reshape(packed, [rows, -1, 1]), shifts)
    fields = n.op.reshape(n.op.bitwise_and(shifted, 2**bits - 1), [rows, -1])
    return sizes.cut(n, fields, 1, 0, columns)


@contrib("MatMulNBits")
def block_quantized_matmul(
    n: OnnxNode,
    x: Atom,
    packed: Atom,
    scales: Atom,
    zeros: Atom | None = None,
    groups: Atom | None = None,
    bias: Atom | None = None,
) -> Atom:
    n.require(groups is None, "it has group indices")
    n.choice("weight_prepacked", (0,), 0)
    # The other levels let the runtime round or quantise x as well.
    n.choice("accuracy_level", (0, 1), 0)
    bits, block = n.choice("bits", (2, 4, 8), 4), n.attr("block_size", 0)
    depth, width = n.attr("K", 0), n.attr("N", 0)
    n.require(min(block, depth, width) > 0, "K, N or block_size is missing")
    blocks = -(-depth // block)
    filled = n.b.operand(packed).size == width * blocks * block * bits // 8
    n.require(filled, "its weights do not fill N by K")

    def in_blocks(values: Atom) -> Atom:
        return n.op.reshape(n.cast(values, "float32"), [width, blocks, -1])

    if zeros is not None and n.dtype(zeros) == "uint8":
        zeros = _unpacked(n, zeros, bits, width, blocks)
    else:
        n.require(zeros is None or bits < 8, "it has 8 bits and zero points that are floats")
    steps = in_blocks(_unpacked(n, packed, bits, width, blocks * block))
    centred = n.op.subtract(steps, in_blocks(zeros) if zeros else 2 ** (bits - 1))
    rows = n.op.reshape(n.op.multiply(centred, in_blocks(scales)), [width, -1])
    weights = transposed(n, sizes.cut(n, rows, 1, 0, depth))
    return n.plus(n.op.matmul(x, n.cast(weights, n.dtype(x))), bias)
