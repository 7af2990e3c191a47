"""The lowering rules, one op family a file. Importing a family puts its rules in the table."""

from irtest.frontends.onnx.rules import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    control,
    convolution,
    direct,
    heads,
    indexing,
    layout,
    linalg,
    microsoft,
    normalization,
    onnxscript,
    pooling,
    quantization,
    random,
    recurrent,
    reductions,
    sequences,
)

BEFORE_THEIR_OPSET = ("LayerNormalization", "SimplifiedLayerNormalization")
"""Ops that onnxruntime writes into the standard domain under opsets that lack them."""
