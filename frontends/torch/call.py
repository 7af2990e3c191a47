"""One call of an op, and what it gives on fake tensors."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch
from attrs import evolve, frozen

from irtest.frontends.torch import schemas, values
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.memory import Tensor, share_memory
from irtest.ir import Atom, Error


@frozen(eq=False)
class AtenCall:
    op: Any
    arguments: Mapping[str, Any]
    recorded: Any = None
    """The result as the graph's metadata has it. A pass may have left that stale."""
    unused: Collection[int] = ()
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
            if self.recorded is None and self.op._schema.returns:
                raise Error(f"{self.op} refuses its operands: {first_line(error)}") from error
        return evolve(self, example=values.each(values.stand_in, self.recorded))

    def result(self, value: Atom, example: Any, may_share: bool) -> Tensor:
        """A result that is no view we can follow, though it may share an operand's memory."""
        tensor = Tensor.fresh(value, example)
        for operand in values.tensors_in(dict(self.arguments)):
            if may_share or share_memory(operand.example, example):
                tensor.storage.strides = None
                tensor.storage.overlap(operand.storage)
        return tensor
