"""Idioms that `torch.export` drops or refuses, respelled while it traces."""

from __future__ import annotations

import math
import sys
from types import FrameType
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.nn.modules import batchnorm


class Substitutions(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._batches: torch.Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if func in (torch.Tensor.data.__get__, torch.Tensor.data.__set__) and get_proxy_mode():  # type: ignore[attr-defined]
            return _data(*args)
        if func is torch.Tensor.__float__ and _is_in_batch_norm():
            # With `momentum=None` the layer asks for its count as a number, which no trace has.
            self._batches = args[0]
            return math.nan
        if func is torch.nn.functional.batch_norm and self._batches is not None:
            batches, self._batches = self._batches, None
            return _cumulative_batch_norm(batches, *args, **kwargs)
        return func(*args, **kwargs)


def _data(tensor: torch.Tensor, new: torch.Tensor | None = None) -> torch.Tensor | None:
    if new is None:
        return tensor.detach()
    with torch.no_grad():
        tensor.set_(new.detach())  # type: ignore[call-overload]
    return None


def _is_in_batch_norm() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name == "__torch_function__":
        frame = frame.f_back
    return frame is not None and frame.f_code.co_filename == batchnorm.__file__


def _cumulative_batch_norm(
    batches: torch.Tensor, x: torch.Tensor, mean: torch.Tensor, var: torch.Tensor, **rest: Any
) -> torch.Tensor:
    """Each running statistic is the plain average over all batches."""
    latest = torch.zeros_like(mean), torch.zeros_like(var)
    rest["momentum"] = 1.0
    result = torch.nn.functional.batch_norm(x, *latest, **rest)
    for running, new in zip((mean, var), latest, strict=True):
        running.add_((new - running) / batches)
    return result
