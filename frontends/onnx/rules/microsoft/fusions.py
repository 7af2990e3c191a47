"""The fusions that onnxruntime's optimiser writes, as the ops that they replace."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from irtest.frontends.common import formulas, sizes
from irtest.frontends.common.node import Unsupported
from irtest.frontends.onnx.node import OnnxNode, contrib
from irtest.frontends.onnx.rules import quantization
from irtest.frontends.onnx.rules.activations import FORMULAS
from irtest.frontends.onnx.rules.convolution import conv
from irtest.frontends.onnx.rules.linalg import gemm
from irtest.frontends.onnx.rules.normalization import rms_normalised, scaled_and_shifted
from irtest.ir import Atom

# The defaults of onnxruntime's schemas, which are float32.
CONTRIB_EPSILON = float(np.float32(1e-12))
_QUICK_GELU_ALPHA = float(np.float32(1.702))

_PLAIN_ACTIVATIONS = ("Relu", "Sigmoid", "Softplus", "Tanh")

contrib("QuantizeLinear")(quantization.quantize)
contrib("DequantizeLinear")(quantization.dequantize)


def _per_column(n: OnnxNode, vector: Atom | None, x: Atom, what: str) -> Any:
    """An optional vector with one number for each column of x. Kernels broadcast nothing else."""
    if vector is None or n.b.operand(x).shape is None:
        return vector
    return n.shaped(vector, [sizes.size_of(n, x, -1)], what)


@contrib("Gelu", "BiasGelu", "FastGelu")
def gelu(n: OnnxNode, x: Atom, bias: Atom | None = None) -> Atom:
    return n.op.gelu(n.plus(x, _per_column(n, bias, x, "bias")), tanh="Fast" in n.op_type)


@contrib("GemmFastGelu")
def product_and_gelu(n: OnnxNode, x: Atom, weights: Atom, bias: Atom | None = None) -> Atom:
    return gelu(n, n.op.matmul(x, weights), bias)


@contrib("QuickGelu")
def quick_gelu(n: OnnxNode, x: Atom) -> Atom:
    return FORMULAS["Swish"][0](n.op, x, n.attr("alpha", _QUICK_GELU_ALPHA))


def _arranged(n: OnnxNode, x: Atom, side: str, other: Atom) -> Atom:
    rolled, swapped = n.attr(f"transBatch{side}", 0), n.attr(f"trans{side}", 0)
    if rolled:
        n.expect(n.rank(x) == n.rank(other) > 2, "transBatch needs equal ranks of at least 3")
    if not (rolled or swapped) or n.rank(x) < 2:
        return x
    perm = list(range(n.rank(x)))
    if rolled:
        perm = [*perm[1:-1], 0, perm[-1]]
    if swapped:
        perm[-2:] = perm[-1], perm[-2]
    if side == "A" and n.rank(other) == 1:
        # Against a vector, the kernel swaps the sizes and leaves the elements where they are.
        return sizes.reshape(n, x, [sizes.size_of(n, x, axis) for axis in perm])
    return n.op.transpose(x, perm=perm)


@contrib("FusedMatMul", "TransposeMatMul")
def fused_matmul(n: OnnxNode, x: Atom, y: Atom) -> Atom:
    product = n.op.matmul(_arranged(n, x, "A", y), _arranged(n, y, "B", x))
    return n.scaled(product, n.attr("alpha", 1.0))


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
    result = conv(n, x, weight, bias)
    addend = addend and n.shaped(addend, sizes.sizes_of(n, result), "Z")
    return _activated(n, n.plus(result, addend), n.attr("activation_params", ()))


def _with_skip(n: OnnxNode, x: Atom, skip: Atom, bias: Atom | None) -> Atom:
    """The input never broadcasts, and `skip` only over the batch."""
    n.expect(
        2 <= n.rank(skip) <= n.rank(x) <= 3,
        f"the input must have rank 2 or 3, and skip no more, but they are {x.type} and {skip.type}",
    )
    skip = n.shaped(skip, [*sizes.sizes_of(n, skip, 0, -2), *sizes.sizes_of(n, x, -2)], "skip")
    rows, given = n.shape(x)[0], n.shape(skip)[0]
    if n.rank(skip) == 3 and isinstance(rows, int) and isinstance(given, int) and 1 < given != rows:
        # The kernel checks no batch size, and goes round the rows that there are.
        skip = n.op.gather(skip, np.arange(rows) % given)
    return sizes.onto(n, "add", n.plus(x, _per_column(n, bias, x, "bias")), skip)


def _statistics(n: OnnxNode, x: Atom, is_centred: bool) -> list[Atom | None]:
    """The mean and the inverse deviation. Optimisers name them, though nothing reads them."""
    if not (n.wants(1) or n.wants(2)):
        return [None, None]
    wide = n.cast(x, "float32")
    if is_centred:
        mean, power = formulas.moments(n.op, wide, [-1], keepdims=True)
    else:
        power = n.op.reduce_mean(formulas.square(n.op, wide), [-1], keepdims=True)
        mean = n.op.expand(np.float32(0), n.op.shape_of(power))
    return [mean, formulas.rsqrt(n.op, n.op.add(power, n.attr("epsilon", CONTRIB_EPSILON)))]


@contrib("SkipLayerNormalization")
def skip_layer_norm(
    n: OnnxNode, x: Atom, skip: Atom, scale: Atom, shift: Any = None, bias: Any = None
) -> list[Atom | None]:
    total = _with_skip(n, x, skip, bias)
    normal = n.op.layer_norm(total, epsilon=n.attr("epsilon", CONTRIB_EPSILON))
    scale, shift = _per_column(n, scale, x, "gamma"), _per_column(n, shift, x, "beta")
    return [scaled_and_shifted(n, normal, scale, shift), *_statistics(n, total, True), total]


@contrib("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    n: OnnxNode, x: Atom, skip: Atom, scale: Atom, bias: Any = None
) -> list[Atom | None]:
    total, scale = _with_skip(n, x, skip, bias), _per_column(n, scale, x, "gamma")
    normal = rms_normalised(n, total, scale, -1, n.attr("epsilon", CONTRIB_EPSILON))
    return [normal, *_statistics(n, total, False), total]


def _is_one_number(n: OnnxNode, x: Atom) -> bool:
    return n.shape(x) in ((), (1,))


def _fits_columns(n: OnnxNode, scale: Atom, y: Atom) -> bool:
    """Whether the kernel's product takes this scale: one for all of y, or for each column."""
    shape, found = n.shape(y), n.shape(scale)
    if _is_one_number(n, scale) or len(shape) < 2:
        return _is_one_number(n, scale)
    return found == (*shape[:-2], 1, shape[-1]) or (len(shape) == 2 and found == shape[1:])


def _scaled_product(
    n: OnnxNode, x: Atom, y: Atom, x_scale: Atom, y_scale: Atom, zeros: Any, bias: Any
) -> Atom:
    """A scale that the kernel's product does not take is applied last, and so to the bias too."""
    n.expect(not zeros[0] or _is_one_number(n, zeros[0]), "a_zero_point must be one number")
    n.require(not zeros[1] or _fits_columns(n, zeros[1], y), "b_zero_point has an unusual shape")
    total = n.cast(quantization.integer_matmul(n, x, y, *zeros), n.dtype(y_scale))
    taken = _is_one_number(n, x_scale), _fits_columns(n, y_scale, y)
    early = [scale for scale, fits in zip((x_scale, y_scale), taken, strict=True) if fits]
    late = [scale for scale, fits in zip((x_scale, y_scale), taken, strict=True) if not fits]
    are_fixed = all(n.b.operand(scale).type.is_static for scale in late)
    n.require(are_fixed or not bias, "it has a bias, and a scale whose shape is not fixed")
    if early:
        total = sizes.onto(n, "multiply", total, reduce(n.op.multiply, early))
    total = n.plus(total, _per_column(n, bias, total, "bias"))
    return reduce(partial(sizes.onto, n, "multiply"), late, total)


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
    # The fusion may have swapped the scales, and the kernel tells by their shapes.
    if not _is_one_number(n, x_scale):
        swapped = n.rank(x_scale) == 1 or n.shape(x_scale)[-1] != 1
    else:
        swapped = n.rank(y_scale) > 1 and n.shape(y_scale)[-2] != 1
    x_scale, y_scale = (y_scale, x_scale) if swapped else (x_scale, y_scale)
    return _scaled_product(n, x, y, x_scale, y_scale, (x_zero, y_zero), bias)


@contrib("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    n: OnnxNode, x: Atom, y: Atom, y_scale: Atom, y_zero: Any = None, bias: Any = None
) -> Atom:
    quantised, scale, zero = quantization.dynamic_quantize(n, x)
    return _scaled_product(n, quantised, y, scale, y_scale, (zero, y_zero), bias)
