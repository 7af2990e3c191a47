"""A graph as a PyTorch module, with the strided tensors to call it on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from irtest import ir
from irtest.codegen.generated import Generated
from irtest.codegen.torch.spelling import DIRECT, KERNELS
from irtest.codegen.torch.target import TorchWriter
from irtest.compare import ordinary_inputs
from irtest.comparison import diff
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.tensors import to_array, to_tensor
from irtest.fuzz.answers import Executable, Refused
from irtest.fuzz.pytorch.views import split_off_views
from irtest.ir import Module, TensorType, walk
from irtest.ir.dtypes import Array
from irtest.ops.evaluator import symbol_sizes
from irtest.passes.state import first_call

# A compiler draws other random numbers, and cannot see into an opaque call.
_TRACEABLE = {*DIRECT, *KERNELS} - {"random_normal", "random_uniform", "opaque"}


class Program(torch.nn.Module):
    """It is run at one set of sizes, since any other may be traced and compiled anew."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self._graph = module
        _check_traceable(module := first_call(module))
        arrays = list(ordinary_inputs(module).values())
        self._dims = symbol_sizes(module.main.params, arrays)
        self._views, self._function = (
            Generated(part, TorchWriter).function(part.main.name)
            for part in split_off_views(module)
        )
        try:
            self.example = self._arguments(*arrays)
            self._run(self, *arrays)
        except Exception as error:
            raise Refused(f"eager PyTorch cannot run it: {first_line(error)}") from None
        self.eval()

    @property
    def has_free_sizes(self) -> bool:
        return bool(self._dims)

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        return tree_leaves(self._function(*tensors))

    def replaced_by(self, function: Callable[..., Any], exported: Any = None) -> Executable:
        """The graph as a whole, with `function` in the place of this module."""
        run = partial(self._run, function)
        return Executable(run, self._dims, self._excuse, exported, self._listing)

    def _excuse(self, witness: Mapping[str, Array]) -> str:
        eager = diff(self._graph, partial(self._run, self), inputs=witness, dims=self._dims)
        return "eager PyTorch differs from the graph too" if eager.verdict == "different" else ""

    def _arguments(self, *arrays: Array) -> tuple[torch.Tensor, ...]:
        return tuple(tree_leaves(self._views(*map(to_tensor, arrays))))

    def _run(self, function: Callable[..., Any], *arrays: Array) -> tuple[Array, ...]:
        with torch.no_grad():
            return tuple(to_array(x).copy() for x in function(*self._arguments(*arrays)))

    def _listing(self) -> str:
        """In PyTorch's own terms, so that the fault can be shown without irtest."""
        lines = [
            f"# input {at}: {x.dtype}, shape {list(x.shape)}, strides {list(x.stride())}, "
            f"offset {x.storage_offset()}"
            for at, x in enumerate(self.example)
        ]
        # Control flow and sizes that depend on values cannot be traced in this way.
        with suppress(Exception):
            lines.append(make_fx(self)(*self.example).code.strip())
        return "\n".join(lines)


def _check_traceable(module: Module) -> None:
    values = (x.value for f in module.functions for x in walk.all_bindings(f.bindings))
    if others := {x.op.name for x in values if isinstance(x, ir.Call)} - _TRACEABLE:
        raise Refused(f"PyTorch cannot trace {', '.join(sorted(others))}")
    kinds = [param.type for param in module.main.params]
    if not kinds or not all(map(_has_named_sizes, kinds)):
        raise Refused("a program needs inputs that are tensors of fixed or named sizes")


def _has_named_sizes(type_: ir.Type) -> bool:
    return isinstance(type_, TensorType) and type_.shape is not None and None not in type_.shape
