"""Calls the user's own PyTorch model with the flat inputs and outputs of its lowering."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree as pytree

from irtest.frontends.torch.decomposition import quietly
from irtest.frontends.torch.eager.calls import seeded
from irtest.frontends.torch.eager.undo import preserved
from irtest.frontends.torch.program import user_inputs, writes_in_place
from irtest.frontends.torch.tracing import capture, twin
from irtest.frontends.torch.values import concrete


def as_itself(
    model: Any,
    example_inputs: Any,
    writes: bool | None = None,
    compiler: Callable[[Any], Any] | None = None,
) -> Callable[..., tuple[Any, ...]]:
    """Each call starts from the model's present state, and leaves that alone.

    `writes` is whether the model writes to tensors in place, if the caller knows.
    `compiler` makes what is called in the model's place.
    """
    model = Path(model) if isinstance(model, str | os.PathLike) else model
    program, _ = capture(model, example_inputs)
    writes = writes_in_place(program) if writes is None else writes
    if isinstance(model, Path | ExportedProgram):
        with quietly():
            model = program.module()
    copied = copy.deepcopy if writes else twin
    specs = [s for s in program.graph_signature.input_specs if s.kind is InputKind.USER_INPUT]
    recorded = list(user_inputs(program).values())

    def call(*tensors: torch.Tensor) -> tuple[Any, ...]:
        given = map(_as_recorded, tensors, recorded)
        flat = [s.arg.value if isinstance(s.arg, ConstantArgument) else next(given) for s in specs]
        args, kwargs = pytree.tree_unflatten(flat, program.call_spec.in_spec)
        function = copied(model) if isinstance(model, nn.Module) else model
        # No copy has its own closures and globals.
        with preserved(function, contents=writes and function is model) as (_, backup):
            # PyTorch does not compile what is being watched.
            with seeded(0), backup.watching() if writes and not compiler else nullcontext():
                result = (compiler(function) if compiler else function)(*args, **kwargs)
            leaves = [x for x in pytree.tree_leaves(result) if x is not None]
            # A result may be the very state that is put back.
            results = pytree.tree_map_only(torch.Tensor, torch.clone, leaves) if writes else leaves
            return tuple(x if torch.is_tensor(x) else np.array(x) for x in results)

    return call


def _as_recorded(tensor: torch.Tensor, recorded: Any) -> Any:
    """A program may take a number, and may rely on how its example lay in memory."""
    if not torch.is_tensor(recorded):
        return tensor.item()
    strides = [concrete(stride) for stride in recorded.stride()]
    order = sorted(range(tensor.ndim), key=lambda axis: -strides[axis])
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)
