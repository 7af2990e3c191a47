"""Wraps each entry point as its module is imported, and shows a listener the outermost calls."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial, wraps
from importlib.util import find_spec
from types import FrameType, ModuleType
from typing import Any

import wrapt

from irtest.testing.monitor.entry_points import EntryPoint, Invocation

Finish = Callable[[Any], None]
Listener = Callable[[EntryPoint, Invocation], Finish | None]
"""Gives what is to be told the result, or `None` for a call that is about no model."""

listeners: list[Listener] = []
"""Only the last one is asked. Wrappers stay for good, and do nothing without one."""

_hooked: set[str] = set()
_is_inside = ContextVar("irtest.inside_a_pass", default=False)


def watch(entries: Iterable[EntryPoint]) -> None:
    for entry in entries:
        if str(entry) not in _hooked:
            _hooked.add(str(entry))
            wrapt.register_post_import_hook(partial(_wrap, entry), entry.module)


def missing(entry: EntryPoint) -> str | None:
    """Why it can never be called. A module that no test has imported yet is left unimported."""
    try:
        if entry.module in sys.modules:
            wrapt.resolve_path(sys.modules[entry.module], entry.attribute)
        elif find_spec(entry.module) is None:
            raise ImportError
    except ImportError:
        return f"there is no module {entry.module}"
    except AttributeError:
        return f"{entry.module} has no {entry.attribute}"
    return None


def _wrap(entry: EntryPoint, module: ModuleType) -> None:
    try:
        owner, name, original = wrapt.resolve_path(module, entry.attribute)
    except AttributeError:
        # Each release of a framework has only some of those that we list.
        return
    if entry.is_abstract:
        _wrap_subclasses(entry, owner, name)
        return
    if inspect.isclass(original):
        owner, name, original = wrapt.resolve_path(original, "__call__")
    wrapper = _wrapper(entry, original, is_method=inspect.isclass(owner))
    setattr(owner, name, wrapper)
    if inspect.ismodule(owner):
        _replace_imported(original, wrapper, name)


def _wrap_subclasses(entry: EntryPoint, base: Any, name: str) -> None:
    """Those that there are, and those that are defined later."""

    def wrap(kind: Any) -> None:
        if inspect.isfunction(method := vars(kind).get(name)):
            setattr(kind, name, _wrapper(entry, method, is_method=True))
        for subclass in kind.__subclasses__():
            wrap(subclass)

    def announce(kind: Any, /, **options: Any) -> None:
        super(base, kind).__init_subclass__(**options)
        wrap(kind)

    wrap(base)
    if "__init_subclass__" not in vars(base):
        base.__init_subclass__ = classmethod(announce)


def _wrapper(entry: EntryPoint, original: Any, is_method: bool) -> Any:
    """A function stays a function, which tests can pickle and copy."""
    if not inspect.isfunction(original):
        return wrapt.FunctionWrapper(original, partial(_call, entry))

    @wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if is_method and args:
            return _call(entry, partial(original, args[0]), args[0], args[1:], kwargs)
        return _call(entry, original, None, args, kwargs)

    return wrapper


def _replace_imported(original: Any, wrapper: Any, name: str) -> None:
    """`from module import function` may have run before the module was complete."""
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and vars(module).get(name) is original:
            setattr(module, name, wrapper)


def _call(entry: EntryPoint, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    if not listeners or _is_inside.get() or _is_internal(entry, sys._getframe(1)):
        return wrapped(*args, **kwargs)
    # A capture may run passes of its own.
    token = _is_inside.set(True)
    try:
        if (finish := listeners[-1](entry, Invocation(instance, args, kwargs))) is None:
            _is_inside.set(False)
            return wrapped(*args, **kwargs)
        returned = wrapped(*args, **kwargs)
        finish(returned)
        return returned
    finally:
        _is_inside.reset(token)


def _is_internal(entry: EntryPoint, frame: FrameType | None) -> bool:
    """Whether irtest makes the call, which then checks it, or PyTorch does as it traces."""
    packages = []
    while frame is not None and not _package(frame).endswith("pytest"):
        packages += [] if frame.f_globals is globals() else [_package(frame)]
        frame = frame.f_back
    caller = next((package for package in packages if package != "wrapt"), "")
    return "irtest" in packages or (caller == "torch" and entry.module.startswith("torch."))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
