"""What is fuzzed: a pass, named so that any process can find it."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, get_args

from attrs import evolve, frozen

from irtest.base.user_code import find_name, import_file
from irtest.base.wording import nearest
from irtest.fuzz.adapters import ADAPTERS, OURS, Transform, load_adapter
from irtest.ir import Error
from irtest.passes import available, resolve

Format = Literal["ir", "onnx"]

LOADING = "IRTEST_LOADING_TARGET"
"""In the environment of a worker while it imports the user's code."""


@frozen
class Target:
    name: str
    format: Format | None = None
    """`None` until a worker has seen which kind of model the function takes."""
    root: str = ""
    """The folder that the user's module or file is found from."""

    @property
    def is_ours(self) -> bool:
        return ":" not in self.name and self.name not in ADAPTERS

    @property
    def takes_programs(self) -> bool:
        return self.name in ADAPTERS and ADAPTERS[self.name].takes_programs

    @property
    def identity(self) -> tuple[str, str]:
        return self.name, self.format or "ir"


@frozen(eq=False)
class Loaded:
    """A target in the process that runs it."""

    transform: Transform
    root: str
    home: str = ""
    """The folder or file of the pass's own code."""
    version: str = ""


def target_of(spec: str | Callable[..., Any], format: str | None) -> Target:
    """Check all that can be checked without running the user's code."""
    if os.environ.get(LOADING):
        raise Error('importing the pass starts a campaign; put it under if __name__ == "__main__"')
    if format not in (None, *get_args(Format)):
        raise Error(f"format must be 'ir' or 'onnx', not {format!r}")
    chosen: Any = format
    name = spec.strip() if isinstance(spec, str) else _name_of(spec)
    if name in ADAPTERS:
        own: Format = "ir" if ADAPTERS[name].takes_programs else "onnx"
        if format not in (None, own):
            models = "ONNX models" if own == "onnx" else "graphs of our IR"
            raise Error(f"{name} takes {models}; leave out --format {format}")
        return Target(name, own)
    if ":" not in name:
        _check_known(name)
        return Target(name, chosen or "ir")
    where, _, function = name.rpartition(":")
    if not where.endswith(".py"):
        return Target(name, chosen, str(Path.cwd()))
    if not Path(where).is_file():
        raise Error(f"{where}: cannot read it: no such file")
    file = Path(where).resolve()
    return Target(f"{file.name}:{function}", chosen, str(file.parent))


def _check_known(names: str) -> None:
    if names in OURS:
        return
    known = available()
    for name in map(str.strip, names.split(",")):
        if name.endswith(".py"):
            raise Error(f"{name}: say which function in it is meant, as in {name}:my_pass")
        if name not in known:
            near = nearest(name, [*known, *ADAPTERS, *OURS])
            hint = f"did you mean {near!r}? " if near and near != name else ""
            raise Error(
                f"unknown pass {name!r}; {hint}Expected names from `irtest opt --list`, one of "
                f"{', '.join([*ADAPTERS, *OURS])}, MODULE:FUNCTION or FILE.py:FUNCTION"
            )


def _name_of(function: Any) -> str:
    """Workers and reproducers are other processes, which have to find it by a name."""
    name = getattr(function, "__name__", "")
    if name in available() and resolve(name) is function:
        return name
    homes = [sys.modules.get(getattr(function, "__module__", "")), *list(sys.modules.values())]
    for module in homes:
        items = list(getattr(module, "__dict__", {}).items())
        bound = next((key for key, item in items if item is function), None)
        if bound and (file := getattr(module, "__file__", None)) and Path(file).is_file():
            assert module is not None
            return f"{module.__name__ if _is_importable(module) else file}:{bound}"
    raise Error(
        f"cannot name {function!r:.80} for other processes; define it at the top of a module"
    )


def _is_importable(module: ModuleType) -> bool:
    return module.__name__ != "__main__" and str(_root_of(module)) in map(os.path.abspath, sys.path)


def _root_of(module: ModuleType) -> Path:
    file = Path(module.__file__ or "").absolute()
    depth = module.__name__.count(".") + (file.stem == "__init__")
    return file.parents[min(depth, len(file.parents) - 1)]


def load_target(target: Target) -> Loaded:
    if target.name in ADAPTERS:
        transform, version = load_adapter(target.name)
        return Loaded(transform, "", version=version)
    if target.is_ours:
        return Loaded(OURS.get(target.name) or resolve(target.name), "")
    where, _, name = target.name.rpartition(":")
    module = _import(where, target.root)
    function = find_name(module, name, where)
    _check_callable(function, target.name)
    loaded = Loaded(function, target.root)
    if getattr(module, "__file__", None) is None:
        return loaded
    root = _root_of(module)
    return evolve(loaded, root=str(root), home=str(root / module.__name__.partition(".")[0]))


def _check_callable(function: Any, name: str) -> None:
    if not callable(function):
        raise Error(f"{name} is of type {type(function).__name__}, and not a function of a model")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(None)
    except TypeError:
        raise Error(f"{name} must take one argument, the model, but takes {signature}") from None


def _import(where: str, root: str) -> ModuleType:
    sys.path.insert(0, root)
    # Cached bytecode would hide a fix that is made within the second and keeps the file's size.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    os.environ[LOADING] = "1"
    try:
        return import_file(Path(root, where)) if where.endswith(".py") else import_module(where)
    except BaseException as error:
        raise Error(f"cannot import {where}: {type(error).__name__}: {error}") from None
    finally:
        del os.environ[LOADING]
        sys.dont_write_bytecode = writes
