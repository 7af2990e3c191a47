"""The ops of `com.microsoft`. Each means what onnxruntime's CPU kernel does, refusals included."""

from irtest.frontends.onnx.rules.microsoft import (  # noqa: F401
    attention,
    block_quantized,
    experts,
    fusions,
    grouped_query,
    quantized,
    rotary,
)
