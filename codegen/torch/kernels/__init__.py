"""The ops that no single PyTorch function computes. Emitted source calls these.

They take the operands and attributes of the ops that they are named after, but sizes and axes come
as lists of Python numbers.
"""

# ruff: noqa: F403
from irtest.codegen.torch.kernels.bridge import *
from irtest.codegen.torch.kernels.movement import *
from irtest.codegen.torch.kernels.numeric import *
from irtest.codegen.torch.kernels.spatial import *
