"""Makes the opaque call for a node that has no lowering."""

from __future__ import annotations

from collections.abc import Sequence

from irtest.frontends.onnx.node import Node, Value
from irtest.ir import Error


def opaque_call(node: Node, inputs: Sequence[Value | None], reason: str) -> list[Value]:
    raise Error(f"unsupported: {reason}")
