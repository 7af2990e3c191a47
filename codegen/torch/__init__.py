"""PyTorch as a target and as a runtime. Only running the source needs PyTorch."""

from __future__ import annotations

from irtest.base.wording import install_hint
from irtest.ir import Error, Module


def require_torch() -> None:
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise Error(f"cannot import torch ({error}); {install_hint('torch')}") from None


def through_torch(module: Module) -> Module:
    """The module written as PyTorch source, traced by `torch.export`, and lowered again."""
    require_torch()
    from irtest.codegen.generated import Generated
    from irtest.codegen.torch.target import TorchWriter
    from irtest.frontends.torch import load_like

    return load_like(Generated(module, TorchWriter).function(module.main.name), module.main)
