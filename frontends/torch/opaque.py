"""Calls that PyTorch runs itself. A payload is JSON: an op's name and its arguments."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from irtest.base.warnings import no_warnings
from irtest.base.wording import install_hint
from irtest.ir import Atom, Builder, CannotRun, Error
from irtest.ops.opaque_calls import Results

try:
    import torch
except ModuleNotFoundError as missing:
    raise CannotRun(f"this op needs torch; {install_hint('torch')}") from missing

from irtest.frontends.torch import scalars, schemas, values
from irtest.frontends.torch.errors import first_line
from irtest.frontends.torch.memory import Tensor
from irtest.frontends.torch.tensors import to_array, to_tensor

_ENUMS = (torch.dtype, torch.layout, torch.memory_format)
_CONSTANTS = {str(value): value for value in vars(torch).values() if isinstance(value, _ENUMS)}
_TRIP_MIXER = 0x9E3779B1

# The ops of models that this process has loaded from PyTorch itself.
_MET: set[Any] = set()


def describe(
    builder: Builder, op: Any, arguments: Mapping[str, Any], seed: int | None, trips: Sequence[Atom]
) -> tuple[bytes, list[Atom]]:
    """The payload and the operands of a call. A random one draws anew on each of `trips`."""
    operands: list[Atom] = []

    def encode(value: Any) -> Any:
        if isinstance(value, Tensor):
            operands.append(value.read())
            return {"tensor": len(operands) - 1}
        if isinstance(value, values.Number):
            operands.append(scalars.to_atom(builder, value.value, scalars.dtype_of(value.value)))
            return {"number": len(operands) - 1}
        if isinstance(value, torch.device):
            return {"device": "cpu"}
        if isinstance(value, _ENUMS):
            return {"constant": str(value)}
        if isinstance(value, complex):
            return {"complex": [value.real, value.imag]}
        if value is None or isinstance(value, int | float | str):
            return value
        raise Error(f"{op} takes a {type(value).__name__}, which a graph cannot hold")

    _MET.add(op)
    call = {"op": str(op), "arguments": values.each(encode, dict(arguments)), "seed": seed}
    if seed is not None and trips:
        call["trips"] = len(trips)
        operands += trips
    return json.dumps(call).encode(), operands


def run(payload: bytes, operands: Sequence[Any], results: Results) -> tuple[Any, ...]:
    """The op's results, and then the operands that it changes."""
    outputs = run_on_tensors(payload, list(map(to_tensor, operands)))
    if len(outputs) != len(results):
        raise CannotRun(f"PyTorch gave {len(outputs)} results, where {len(results)} were declared")
    return tuple(to_array(x) if torch.is_tensor(x) else np.array(x) for x in outputs)


def run_on_tensors(payload: bytes, operands: Sequence[torch.Tensor]) -> list[Any]:
    try:
        call = json.loads(payload)
        op, seed = _find(call["op"]), call["seed"]
        arguments = {name: _decode(item, operands) for name, item in call["arguments"].items()}
        for trip in operands[len(operands) - call.get("trips", 0) :]:
            seed = (seed * _TRIP_MIXER + int(trip) + 1) % 2**32
        if list(arguments) != [item.name for item in op._schema.arguments]:
            raise CannotRun(f"{op} takes other arguments in PyTorch {torch.__version__}")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CannotRun(f"this is not the payload of a PyTorch op: {error}") from error
    for name in schemas.written(op):
        arguments[name] = values.each(lambda x: x if x is None else x.clone(), arguments[name])
    try:
        with torch.random.fork_rng([], enabled=seed is not None), no_warnings():
            if seed is not None:
                torch.default_generator.manual_seed(seed)
            result = schemas.invoke(op, arguments)
    except NotImplementedError as error:
        raise CannotRun(f"PyTorch cannot run {op}: {first_line(error)}") from error
    except RuntimeError as error:
        raise ValueError(first_line(error)) from error
    changed = [arguments[name] for name in schemas.written(op)]
    return [leaf for leaf in values.leaves([result, changed]) if leaf is not None]


def _find(name: str) -> Any:
    """A registered op. A payload may come from a file, and must not get to name other files."""
    namespace, packet, overload = name.split(".")
    qualified = f"{namespace}::{packet}" + ("" if overload == "default" else f".{overload}")
    if not torch._C._dispatch_has_kernel(qualified):
        raise CannotRun(f"PyTorch has no op {name}; import the package that defines it first")
    op = getattr(getattr(getattr(torch.ops, namespace), packet), overload)
    texts = [item.name for item in op._schema.arguments if "str" in str(item.type)]
    if op not in _MET and texts and (namespace != "aten" or "filename" in texts):
        raise CannotRun(f"{name} takes text, so it only runs in a model loaded from PyTorch")
    return op


def _decode(item: Any, operands: Sequence[torch.Tensor]) -> Any:
    match item:
        case list():
            return [_decode(inner, operands) for inner in item]
        case {"tensor": int() as position}:
            return operands[position]
        case {"number": int() as position}:
            return operands[position].item()
        case {"device": _}:
            return torch.device("cpu")
        case {"constant": str() as name}:
            return _CONSTANTS[name]
        case {"complex": [real, imaginary]}:
            return complex(real, imaginary)
        case dict():
            raise ValueError(f"unknown argument {item!r:.60}")
    return item
