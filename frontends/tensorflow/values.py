"""What flows between nodes, besides tensors. These exist only while a graph is lowered."""

from __future__ import annotations

from typing import TypeAlias

from attrs import frozen

from irtest.ir import Atom, Constant
from irtest.ir.types import Shape


@frozen(eq=False)
class Variable:
    """The handle of a variable."""

    initial: Constant
    """What it held when the model was loaded, under the variable's name."""
    shape: Shape | None
    """As declared. A write may change the sizes that this leaves open."""
    age: int = 0
    """Orders the variables that share a name."""


@frozen(eq=False)
class TfList:
    """A list of tensors of one shape, stacked. `stack` is `None` until that shape is known."""

    dtype: str
    length: Atom
    stack: Atom | None


@frozen
class Missing:
    """The result of a refused node. Lowering goes on, to find all other refusals."""


class Incomplete(Exception):
    """A node needs a result that is `Missing`."""


Value: TypeAlias = Atom | Variable | TfList | Missing
NOT_TENSORS = (Variable, TfList, Missing)
HANDLES: dict[type, str] = {Variable: "resource", TfList: "variant"}
"""The dtype that TensorFlow declares for each."""
