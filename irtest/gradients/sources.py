"""Finds out what kind of thing is to be checked, and on which inputs."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from irtest.arrays.samples import as_array, read_arrays
from irtest.base.errors import Error
from irtest.compare.options import Options
from irtest.frontends import frontend_of, frontend_of_source, load
from irtest.gradients.checking import flattened
from irtest.gradients.functions import NumpyFunction, generated_arguments, named_arguments
from irtest.gradients.models import model_subjects
from irtest.gradients.subject import BadGradient, Subject

Maker = Callable[[Mapping[str, Any]], Subject]

_SIDE = 4


def subjects_of(source: Any, grad: Any, options: Options) -> list[Subject]:
    """One for each public function and each sample of the inputs."""
    given = options.example_inputs if options.inputs is None else options.inputs
    if grad is None and callable(source) and frontend_of(source) is None:
        grad = getattr(source, "grad", None)
    if grad is None and not _uses_autograd(source, (given, options.example_inputs)):
        if callable(source) and frontend_of(source, given) is None:
            raise Error(
                "a NumPy function has no gradient of its own: pass grad=, "
                "which is called as grad(cotangent, *inputs) and returns one array for each input. "
                "If it is a torch function, give it tensors"
            )
        return _of_model(source, options)
    if not callable(source) or not (grad is None or callable(grad)):
        raise Error("grad= must be a function, and is for a NumPy function; a model has its own")
    if options.dims or (options.inputs is not None and options.ranges):
        raise Error("`dims` is for a model's generated inputs, and `ranges` for any generated ones")
    make: Maker
    if grad is None:
        from irtest.gradients.autograd import TorchFunction

        make = partial(TorchFunction, source, by_name=isinstance(given, Mapping))
    else:
        make = partial(NumpyFunction, source, grad)
    if given is None:
        return [_on_generated_inputs(source, make, options)]
    samples = read_arrays(Path(given)) if isinstance(given, str | os.PathLike) else [given]
    if isinstance(given, list) and given and all(isinstance(x, Mapping | tuple) for x in given):
        samples = given
    return [make(_within(named_arguments(source, sample), options)) for sample in samples]


def _within(arguments: dict[str, Any], options: Options) -> dict[str, Any]:
    """Example inputs, with those that have a range drawn anew."""
    rng, drawn = np.random.default_rng(options.seed), {}
    for name, ends in options.ranges.items():
        if name not in arguments:
            raise Error(f"ranges: there is no input {name!r}, only {', '.join(arguments)}")
        example = as_array(arguments[name], name)
        drawn[name] = rng.uniform(*ends, example.shape).astype(example.dtype)
    return arguments | drawn


def is_numpy_function(source: Any, inputs: Any) -> bool:
    is_plain = callable(source) and frontend_of(source, inputs) is None
    return is_plain and not _uses_autograd(source, (inputs,))


def _of_model(source: Any, options: Options) -> list[Subject]:
    traced_on = options.example_inputs
    if traced_on is None and callable(source) and isinstance(options.inputs, tuple):
        traced_on = options.inputs
    module = load(source, traced_on)
    if not module.public:
        raise Error("the model has no public function to check")
    several = len(module.public) > 1
    functions = [module.main] if several and options.inputs is not None else module.public
    found: list[Subject] = []
    for function in functions:
        for subject in model_subjects(module, function, options):
            subject.notes += [f"checked the function {function.name}"] * several
            found.append(subject)
    if frontend_of_source(source, traced_on) in ("torch", "tensorflow"):
        found[0].notes.append("the gradient is that of irtest's rules, not the framework's own")
    return found


def _uses_autograd(source: Any, inputs: tuple[Any, ...]) -> bool:
    if not callable(source) or "torch" not in sys.modules:
        return False
    import torch

    is_graph = isinstance(source, torch.fx.GraphModule) and all(x is None for x in inputs)
    if is_graph or isinstance(source, torch.export.ExportedProgram):
        return False
    if (frontend := frontend_of(source, inputs)) is not None:
        return frontend == "torch"
    return any(map(_is_from_torch, _mentioned(getattr(source, "func", source))))


def _mentioned(function: Any) -> list[Any]:
    """What a function names, itself or through the helpers in its file."""
    found = {id(thing): thing for thing in (function, getattr(function, "__self__", None))}
    pending = [function] if inspect.isfunction(function) else []
    while pending:
        names = inspect.getclosurevars(pending.pop())
        for thing in (*names.globals.values(), *names.nonlocals.values()):
            is_helper = inspect.isfunction(thing) and thing.__globals__ is function.__globals__
            if is_helper and id(thing) not in found:
                pending.append(thing)
            found[id(thing)] = thing
    return list(found.values())


def _is_from_torch(thing: Any) -> bool:
    """With no tensor among its inputs, a function is known by the things that it names."""
    kinds = (thing if isinstance(thing, type) else type(thing)).__mro__
    homes = [kind.__module__ for kind in kinds]
    homes.append(getattr(thing, "__name__" if inspect.ismodule(thing) else "__module__", ""))
    return any(str(home).partition(".")[0] == "torch" for home in homes)


def _input_shape(source: Any) -> tuple[int, ...]:
    """What the first layer of a module asks for; else square, which suits the most functions."""
    for layer in source.modules() if hasattr(source, "named_modules") else ():
        if hasattr(layer, "in_features"):
            return (_SIDE, layer.in_features)
        if hasattr(layer, "in_channels") and hasattr(layer, "kernel_size"):
            return (2, layer.in_channels, *(2 * _SIDE + size for size in layer.kernel_size))
    return (_SIDE, _SIDE)


def _on_generated_inputs(source: Any, make: Maker, options: Options) -> Subject:
    shape, cause = _input_shape(source), "its outputs are not finite"
    for arguments in generated_arguments(source, shape, options.ranges, options.seed):
        subject = make(arguments)
        subject.notes.append(f"no inputs were given, so it was checked on the shape {list(shape)}")
        try:
            with np.errstate(all="ignore"):
                if np.isfinite(flattened(subject, []).y).all():
                    return subject
        except BadGradient:
            return subject
        except Error as error:
            cause = str(error)
    raise Error(f"found no inputs that suit the function ({cause}); pass some as `inputs`")
