"""The shapes that a graph declares for its outputs and inner values."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from irtest.frontends.common.claims import Claims
from irtest.frontends.onnx import signature
from irtest.frontends.onnx.fast_import import GraphProto
from irtest.ir import Error


def claims_of(graph: GraphProto) -> Callable[[], Claims]:
    # A copy neither keeps the weights alive nor sees the user's later edits.
    kept = GraphProto(value_info=graph.value_info, output=graph.output)

    def read() -> Claims:
        found = {}
        for item in (*kept.value_info, *kept.output):
            with suppress(Error):
                if (shape := signature.type_of(item.type).shape) is not None:
                    found[item.name] = shape
        return found

    return read
