"""The TensorFlow ops that change a gradient and no value, and so lower to nothing."""

from __future__ import annotations

import os
from typing import Any

from irtest.frontends.tensorflow.reading import read_programs
from irtest.frontends.tensorflow.tracing import programs_of
from irtest.io.model_files import identify


def overriding_ops(source: Any, example_inputs: Any) -> str:
    """Their kinds, in words; empty if the model has none."""
    if isinstance(source, str | os.PathLike):
        programs = read_programs(identify(source), example_inputs)
    else:
        programs = programs_of(source, example_inputs)
    found = set()
    for program in programs.values():
        inner = (node for function in program.library.function for node in function.node_def)
        for node in (*program.nodes.values(), *inner):
            if node.op in ("StopGradient", "PreventGradient"):
                found.add(node.op)
            elif node.op == "IdentityN" and "_gradient_op_type" in node.attr:
                found.add("custom_gradient")
    return ", ".join(sorted(found))
