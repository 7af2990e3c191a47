"""The lowering rules, one op family a file. Importing a family puts its rules in the table."""

from irtest.frontends.onnx.rules import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    contrib,
    control,
    convolution,
    direct,
    indexing,
    layout,
    linalg,
    normalization,
    pooling,
    quantization,
    random,
    recurrent,
    reductions,
    sequences,
    transformers,
)

BEFORE_THEIR_OPSET = ("LayerNormalization", "SimplifiedLayerNormalization")
"""Ops that onnxruntime writes into the standard domain under opsets that lack them."""
