"""The ops of `com.microsoft`. Each means what onnxruntime's CPU kernel does, refusals included."""

from irtest.frontends.onnx.rules.microsoft import attention, fusions, grouped_query, rotary  # noqa: F401
