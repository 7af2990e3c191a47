"""Lowers TVM Relax: an `IRModule` or a `relax.Function`."""

from __future__ import annotations

from typing import Any

from irtest.frontends.common.node import Unsupported
from irtest.ir import Error, Module


def load(source: Any, example_inputs: tuple[Any, ...] | None = None, opaque: bool = True) -> Module:
    """Lower a model. Relax declares its inputs, so `example_inputs` is not needed."""
    from irtest.frontends.relax.model import lower_model

    try:
        return lower_model(source, opaque)
    except Unsupported as reason:
        raise Error(str(reason)) from reason
