"""One call of an op, and what it gives on fake tensors."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch
from attrs import evolve, frozen
from torch._subclasses import fake_tensor

from irtest.frontends.torch import schemas, values
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.memory import Tensor, share_memory
from irtest.ir import Atom, Error

_NEEDS_VALUES = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedOperatorException,
)


class OperandsRefused(Error):
    """PyTorch itself would fail at this call."""


@frozen(eq=False)
class AtenCall:
    op: Any
    arguments: Mapping[str, Any]
    recorded: Any = None
    """The result as the graph's metadata has it. A pass may have left that stale."""
    unused: Collection[int] = ()
    trips: tuple[Atom, ...] = ()
    """The trip of each loop around the call."""
    example: Any = None
    is_exact: bool = False
    """Whether PyTorch worked `example` out from the operands. If not, what it shares is unknown."""

    @property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)

    def with_example(self) -> AtenCall:
        """Call this in the fake mode of the operands' examples."""
        arguments = values.examples(dict(self.arguments))
        if arguments.get("device") is not None:
            arguments["device"] = torch.device("cpu")
        if self.name == "resize_":
            arguments["self"] = arguments["self"].detach()
        try:
            return evolve(self, example=schemas.invoke(self.op, arguments), is_exact=True)
        except Exception as error:
            # What was recorded is for the sizes of the trace, where no axis was squeezed.
            is_refusal = values.ASSUMED.get() and not isinstance(error, _NEEDS_VALUES)
            if is_refusal or (self.recorded is None and self.op._schema.returns):
                message = f"{self.op} refuses its operands: {first_line(error)}"
                raise OperandsRefused(message) from error
        return evolve(self, example=values.each(values.stand_in, self.recorded))

    def result(self, value: Atom, example: Any, may_share: bool) -> Tensor:
        """A result that is no view we can follow, though it may share an operand's memory."""
        tensor = Tensor.fresh(value, example)
        for operand in values.tensors_in(dict(self.arguments)):
            if may_share or share_memory(operand.example, example):
                tensor.storage.strides = None
                tensor.storage.overlap(operand.storage)
        return tensor
