"""Which code of a pass a failure belongs to."""

from __future__ import annotations

import re
import site
import sys
import sysconfig
import traceback
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from irtest.fuzz.outcomes import SELF_CONTAINED

Frame = tuple[str, int, str]
"""A file, a line and a function."""

_PRODUCT = Path(__file__).parents[1]
_IRTEST = (str(_PRODUCT), *(str(_PRODUCT.parent / name) for name in ("frontends", "codegen")))
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
_STANDARD = sysconfig.get_path("stdlib")
_TOOLKITS = ("numpy", "scipy", "ml_dtypes", "onnx", "google", "attr")
_NATIVE_LINE = re.compile(r"(\w+\.(?:cc|cpp|h|hpp|c|rs)):(\d+)")
_DUMPED_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


def _is_under(file: str, folders: Sequence[str]) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in folders)


def _is_toolkit(file: str) -> bool:
    """Whether this is code that passes call, which raises because of how it was called."""
    if file.startswith("<") or _is_under(file, _IRTEST):
        return True
    if _is_under(file, _INSTALLED):
        return _is_under(file, [f"{root}/{name}" for root in _INSTALLED for name in _TOOLKITS])
    return _is_under(file, [_STANDARD])


def site_of(frames: Sequence[Frame], *, with_line: bool) -> str:
    """The innermost frame that is the pass's own; for our passes, the innermost of all."""
    own = [frame for frame in frames if not _is_toolkit(frame[0])] or frames
    if not own:
        return "native code"
    file, line, function = own[-1]
    return f"{function} ({Path(file).name}{f':{line}' if with_line else ''})"


def frames_of(stack: Sequence[traceback.FrameSummary]) -> list[Frame]:
    return [(frame.filename, frame.lineno or 0, frame.name) for frame in stack]


def frames_in_dump(dump: str) -> list[Frame]:
    """The main thread's frames, outermost first. `faulthandler` lists that thread last."""
    in_python = dump.partition("C stack trace")[0]
    found = _DUMPED_FRAME.findall(in_python.rpartition("most recent call first")[2])
    return [(file, int(line), function) for file, line, function in reversed(found)]


def site_of_error(error: BaseException) -> str:
    """Pass managers wrap errors, so it is the first of the chain that counts."""
    seen = {id(error)}
    while (cause := error.__cause__) is not None and cause.__traceback__ and id(cause) not in seen:
        seen.add(id(error := cause))
    frames = frames_of(traceback.extract_tb(error.__traceback__))
    if native := _NATIVE_LINE.search(str(error)):
        return f"{type(error).__name__} in {native[0]}"
    # The last frame of a stack overflow is arbitrary, so the commonest one stands for it.
    if isinstance(error, RecursionError):
        frames = [max(frames, key=frames.count)]
    return f"{type(error).__name__} in {site_of(frames, with_line=True)}"


def instructions_run(call: Callable[[], object], home: str) -> frozenset[int]:
    """A number for each instruction that `call` runs in `home`, or in uninstalled code."""
    counts: Counter[int] = Counter()
    libraries: list[str] = []

    @cache
    def prefix(code: CodeType) -> int | None:
        file = code.co_filename
        is_home = bool(home) and _is_under(file.removesuffix(".py"), [home])
        if _is_toolkit(file):
            return None
        if _is_under(file, _INSTALLED) and not is_home:
            libraries.append(file)
            return None
        place = f"{Path(file).name}:{code.co_firstlineno}:{code.co_qualname}:{len(code.co_code)}"
        return zlib.crc32(place.encode()) << 24

    def enter(frame: FrameType, *_: Any) -> Any:
        if (number := prefix(frame.f_code)) is None:
            return None
        frame.f_trace_opcodes = True

        def step(frame: FrameType, event: str, _: Any) -> Any:
            counts[number + frame.f_lasti] += event == "opcode"
            return step

        return step

    before = sys.gettrace()
    sys.settrace(enter)
    try:
        call()
    finally:
        sys.settrace(before)
    loops = any(count > 1 for count in counts.values())
    return frozenset([*counts, *[SELF_CONTAINED] * (loops and not libraries)])
