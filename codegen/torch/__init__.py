"""PyTorch as a target and as a runtime. Only running the source needs PyTorch."""

from __future__ import annotations

from irtest.codegen.request import importing
from irtest.ir import Module


def through_torch(module: Module) -> Module:
    """The module written as PyTorch source, traced by `torch.export`, and lowered again."""
    with importing("torch", "torch"):
        import torch  # noqa: F401
    from irtest.codegen.generated import Generated
    from irtest.codegen.torch.target import TorchWriter
    from irtest.frontends.torch import load_like

    return load_like(Generated(module, TorchWriter).function(module.main.name), module.main)
