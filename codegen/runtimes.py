"""The runtimes that can run a model, and the one calling convention that they are all given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from attrs import evolve, frozen

from irtest.codegen import signature
from irtest.codegen.request import Request, public_function
from irtest.frontends import frontend_of_source, load
from irtest.ir import CannotRun, Error, Function, Module, TensorType, calls, limits, types
from irtest.ir.dtypes import ANY, Array
from irtest.ir.op import Value
from irtest.ops.control import flatten
from irtest.passes.rebuild import map_functions
from irtest.passes.state import defaults, explicit, first_call

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "irtest.runtimes"

BUILT_IN = {
    "numpy": None,
    "onnxruntime": "onnx",
    "openvino": "onnx",
    "torch": "torch",
    "inductor": "torch",
    "tvm": "relax",
}
"""Each with the frontend whose models it runs untranslated."""
_KEPT_VARIANTS = 8


Runtime: TypeAlias = Callable[[Request], Callable[..., Any]]
"""Gives a function that takes the inputs by position and returns the outputs in order."""


@frozen(eq=False, repr=False)
class Compiled:
    """A model ready to run: takes arrays by position or by name, and gives a tuple of arrays.

    A stored value has its default on every call, unless it is given by name.
    """

    function: Function
    runtime: str
    _run: Callable[..., Any]
    _labels: frozenset[str] = frozenset()
    _feeding: Callable[[frozenset[str]], Compiled] | None = None

    def __call__(self, /, *arrays: Any, **named: Any) -> tuple[Array, ...]:
        if self._feeding and (fed := self._labels.intersection(named)):
            return self._feeding(fed)(*arrays, **named)
        arguments = signature.bind(self.function, arrays, named)
        with np.errstate(all="ignore"), nullcontext() if limits.is_counting() else limits.applied():
            result = self._run(*arguments)
        declared = types.leaves(self.function.result.type)
        if result is None or isinstance(result, Mapping):
            raise CannotRun(f"the runtime {self.runtime} gave {result!r:.40}, not outputs in order")
        outputs = list(flatten(result if isinstance(result, list) else [result]))
        if len(outputs) != len(declared):
            count = f"{len(outputs)} outputs, but {self.function.name} has {len(declared)}"
            raise CannotRun(f"the runtime {self.runtime} gave {count}")
        return tuple(map(_owned, outputs, declared))

    def __repr__(self) -> str:
        return f"<{signature.describe(self.function)} compiled for {self.runtime}>"


def _owned(output: Value, declared: TensorType) -> Value:
    """An output that the caller may write to. A read-only one may be a weight or an argument."""
    if declared.dtype == ANY and not isinstance(output, np.ndarray):
        return output
    array = np.asarray(output)
    return array if array.flags.writeable else array.copy()


def compile(
    model: Any, runtime: str = "numpy", *, function: str | None = None, example_inputs: Any = None
) -> Compiled:
    """Make a model callable on arrays.

    `runtime` is one of `BUILT_IN` or another package's, with any option after a colon. `function`
    picks one of several public functions. A call raises `RunError` where the graph refuses the
    inputs, and `CannotRun` where the runtime cannot run the graph.
    """
    name, _, option = str(runtime).partition(":")
    prepare = find_runtime(name)
    # A comparison compiles many modules of its own making, which need no verifying.
    marked = model if isinstance(model, Module) else load(model, example_inputs)
    calls.check_calls(marked)
    entry = public_function(marked, function)

    def compiled(source: Any, fed: frozenset[str]) -> Compiled:
        def opened(other: Function) -> Function:
            return explicit(entry, sorted(fed), ()) if other is entry else other

        module = first_call(map_functions(marked, opened) if fed else marked)
        chosen = module.by_name[entry.name]
        request = Request(
            module if source is None else source, module, chosen, option, example_inputs
        )
        return Compiled(chosen, runtime, prepare(request))

    @lru_cache(_KEPT_VARIANTS)
    def feeding(fed: frozenset[str]) -> Compiled:
        # Only onnxruntime can feed the state of a model that it runs untranslated.
        stays = name == "onnxruntime" and frontend_of_source(model, example_inputs) == "onnx"
        return compiled(model if stays else None, fed)

    return evolve(compiled(model, frozenset()), labels=frozenset(defaults(entry)), feeding=feeding)


def reads(runtime: str, frontend: str | None) -> bool:
    """Whether a runtime may want a model of this frontend as the user gave it."""
    return BUILT_IN.get(runtime.partition(":")[0], frontend) == frontend


def warm_up(runtime: str) -> None:
    """Does once what every fork that compiles for this runtime would do again."""
    if runtime.partition(":")[0] == "inductor":
        from irtest.frontends.torch.modules.compiled import warm_up_inductor

        warm_up_inductor()


def safer_settings(runtime: str) -> list[str]:
    """The same runtime with less optimisation or more precision, the safest first."""
    name, _, option = runtime.partition(":")
    if name == "onnxruntime":
        from irtest.codegen.onnx.runtime import lower_levels

        return [f"{name}:{lower}" for lower in lower_levels(option)]
    if name == "openvino" and option != "f32":
        return ["openvino:f32"]
    return ["torch"] if name == "inductor" else []


def level_of(runtime: str) -> str | None:
    """The optimisation level, for a runtime that has levels."""
    name, _, option = runtime.partition(":")
    if name != "onnxruntime":
        return None
    from irtest.codegen.onnx.runtime import level_in

    return level_in(option)


def _built_in(name: str) -> Runtime:
    match name:
        case "onnxruntime":
            from irtest.codegen.onnx.runtime import prepare
        case "openvino":
            from irtest.codegen.onnx.openvino import prepare
        case "inductor":
            from irtest.codegen.torch.runtime import prepare_inductor

            return prepare_inductor
        case "torch":
            from irtest.codegen.torch.runtime import prepare
        case "tvm":
            from irtest.codegen.tvm.runtime import prepare
        case _:
            from irtest.codegen.numpy_runtime import prepare
    return prepare


def entry_point_of(name: str) -> EntryPoint | None:
    """`None` for one of our own. It refuses an unknown name, and imports no runtime."""
    if name in BUILT_IN:
        return None
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        known = ", ".join([*BUILT_IN, *sorted(installed.names - BUILT_IN.keys())])
        raise Error(f"unknown runtime {name!r}; the known ones are {known}")
    return installed[name]


def find_runtime(name: str) -> Runtime:
    if (entry_point := entry_point_of(name)) is None:
        return _built_in(name)
    try:
        return entry_point.load()
    except Exception as error:
        where = entry_point.value
        raise Error(f"cannot load the runtime {name!r} from {where}: {error}") from error
