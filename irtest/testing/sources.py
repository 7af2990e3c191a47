"""What a MODEL argument names: a file, or with `FILE.py:NAME` something built in Python."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from irtest.base.user_code import find_name, import_file
from irtest.frontends import frontend_of, is_traced, load
from irtest.ir import Error, Module


class NamedModel(NamedTuple):
    model: Any
    example_inputs: Any = None

    def load(self) -> Module:
        return load(self.model, self.example_inputs)


def find(argument: str) -> NamedModel:
    named = re.fullmatch(r"(.+\.py)(?::([^:/\\]*))?", argument, re.IGNORECASE | re.DOTALL)
    if named is None:
        return NamedModel(argument)
    path, name = Path(named[1]), named[2]
    if not name:
        raise Error(f"{path}: say which model in it is meant, as in {path}:model")
    if not path.is_file():
        raise Error(f"{path}: cannot read it: no such file")
    with _blaming(path, f"importing {path} raised"):
        module = import_file(path.resolve())
    found = find_name(module, name, path)
    if _is_factory(found):
        with _blaming(path, f"{argument} raised"):
            found = found()
    is_pair = isinstance(found, tuple) and len(found) == 2
    source = NamedModel(*found) if is_pair else NamedModel(found)
    if not _may_be_model(source.model):
        raise Error(
            f"{argument} gives a value of type {type(source.model).__name__}: expected a model, "
            "a (model, example_inputs) pair, or a function of no arguments that returns either"
        )
    return source


def find_pair(first: str, second: str, grad: bool = False) -> tuple[Any, Any, Any]:
    """Both models, and the example inputs that `irtest.diff` is to trace them with."""
    a, b = find(first), find(second)
    if a.example_inputs is None:
        return a.model, b.model, b.example_inputs
    has_its_own = b.example_inputs is not None and frontend_of(*b) is not None
    if is_traced(*a) and is_traced(*b) and _are_alike(a.example_inputs, b.example_inputs):
        # Traced together, the two are compared at all the sizes that they take.
        has_its_own = False
    if grad and has_its_own and frontend_of(*b) in ("torch", "tensorflow"):
        # Lowering b here would drop what only its framework knows: a detach, a custom backward.
        if frontend_of(*a) != frontend_of(*b):
            raise Error(f"to compare gradients, give example inputs with {second} alone")
        has_its_own = False
    return a.model, b.load() if has_its_own else b.model, a.example_inputs


def _are_alike(first: Any, second: Any) -> bool:
    """Whether two example inputs differ in no more than what their tensors hold."""
    if type(first) is not type(second):
        return False
    if isinstance(first, Mapping):
        return list(first) == list(second) and _are_alike([*first.values()], [*second.values()])
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(_are_alike, first, second))
    if hasattr(first, "shape"):
        return bool((first.shape, first.dtype) == (second.shape, second.dtype))
    # A cache iterates over its tensors, and equals only itself.
    is_container = isinstance(first, Iterable) and not isinstance(first, str)
    return _are_alike([*first], [*second]) if is_container else bool(first == second)


@contextmanager
def _blaming(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path.resolve())]
        where = f" at line {lines[-1]}" if lines else ""
        raise Error(f"{what} {type(error).__name__}{where}: {error}") from error


def _is_factory(found: Any) -> bool:
    """Models are often callable too, but are not plain functions that need no arguments."""
    plain = inspect.isroutine(found) or isinstance(found, type | partial)
    if not plain and not hasattr(found, "cache_info"):
        return False
    try:
        signature = inspect.signature(found)
        signature.bind()
    except (TypeError, ValueError):
        return False
    takes_arrays = any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values())
    return isinstance(found, type) or not takes_arrays


def _may_be_model(found: Any) -> bool:
    return isinstance(found, Module | str | Path) or callable(found) or bool(frontend_of(found))
