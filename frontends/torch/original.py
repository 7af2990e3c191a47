"""Calls the user's own PyTorch model with the flat inputs and outputs of its lowering."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree as pytree

from irtest.frontends.torch.decomposition import quietly
from irtest.frontends.torch.program import CHANGES_NOTE, user_inputs
from irtest.frontends.torch.tracing import capture, twin
from irtest.frontends.torch.values import concrete
from irtest.ir import Module


def as_itself(model: Any, example_inputs: Any, lowered: Module) -> Callable[..., tuple[Any, ...]]:
    """Each call starts from the model's present state, and leaves that alone."""
    model = Path(model) if isinstance(model, str | os.PathLike) else model
    program, _ = capture(model, example_inputs)
    writes = any(note.startswith(CHANGES_NOTE) for note in lowered.notes)
    # The state that a function writes to can only be reached through its program.
    if isinstance(model, Path | ExportedProgram) or (writes and not isinstance(model, nn.Module)):
        with quietly():
            model = program.module()
    copied = copy.deepcopy if writes else twin
    specs = [s for s in program.graph_signature.input_specs if s.kind is InputKind.USER_INPUT]
    recorded = list(user_inputs(program).values())

    def call(*tensors: torch.Tensor) -> tuple[Any, ...]:
        given = map(_as_recorded, tensors, recorded)
        flat = [s.arg.value if isinstance(s.arg, ConstantArgument) else next(given) for s in specs]
        args, kwargs = pytree.tree_unflatten(flat, program.call_spec.in_spec)
        with torch.random.fork_rng([]), quietly():
            torch.default_generator.manual_seed(0)
            result = (copied(model) if isinstance(model, nn.Module) else model)(*args, **kwargs)
        leaves = (leaf for leaf in pytree.tree_leaves(result) if leaf is not None)
        return tuple(leaf if torch.is_tensor(leaf) else np.array(leaf) for leaf in leaves)

    return call


def _as_recorded(tensor: torch.Tensor, recorded: Any) -> Any:
    """A program may take a number, and may rely on how its example lay in memory."""
    if not torch.is_tensor(recorded):
        return tensor.item()
    strides = [concrete(stride) for stride in recorded.stride()]
    order = sorted(range(tensor.ndim), key=lambda axis: -strides[axis])
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)
