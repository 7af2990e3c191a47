"""Names each value by the module and the line of Python that made it."""

from __future__ import annotations

import re
import sys
from pathlib import Path, PurePath
from types import CodeType, FrameType
from typing import Any

import torch
from torch.fx import traceback as fx_traceback

_FRAME = re.compile(r'File "(.+)", line (\d+)')
# Dynamo starts a module's path at the variable that holds the model.
_LOCAL = re.compile(r"^[LG]\['\w+'\]\.?")
_TORCH, _HERE = (str(Path(file).parent / "_")[:-1] for file in (torch.__file__, __file__))


def source_name(node: torch.fx.Node) -> str:
    """For example "encoder.0.query/linear_3 (bert.py:177)"."""
    paths = [_LOCAL.sub("", path) for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    name = f"{paths[-1]}/{node.name}" if paths and paths[-1] else node.name
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    users = [frame for frame in frames if _is_users(frame[0])]
    return f"{name} ({PurePath(users[-1][0]).name}:{users[-1][1]})" if users else name


def _is_users(file: str) -> bool:
    # A saved program may come from another machine.
    installed = re.search(r"-packages[/\\]torch[/\\]", file)
    return not (installed or file.startswith((_TORCH, _HERE, "<eval_with_key>")))


def _is_torchs(code: CodeType) -> bool:
    """FX calls what it traces through a lambda that it makes from text."""
    is_shim = (code.co_filename, code.co_name, code.co_firstlineno) == ("<string>", "<lambda>", 1)
    return is_shim or code.co_filename.startswith(_TORCH)


class LineRecorder(torch.overrides.TorchFunctionMode):
    """While exporting, records lines in any function. PyTorch only records those in a `forward`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **(kwargs or {}))
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and _is_torchs(frame.f_code):
            frame = frame.f_back
        is_nested = isinstance(func, torch._ops.HigherOrderOperator)
        if frame is None or is_nested or not _is_users(frame.f_code.co_filename):
            return func(*args, **(kwargs or {}))
        code = frame.f_code
        with fx_traceback.preserve_node_meta():
            line = f'File "{code.co_filename}", line {frame.f_lineno}, in {code.co_name}'
            fx_traceback.set_stack_trace([line])
            return func(*args, **(kwargs or {}))
