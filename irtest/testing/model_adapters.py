"""What a check must know of each kind of model that a pass can take.

A framework is only ever asked about a model of its own, so it is loaded already.
"""

from __future__ import annotations

import copy
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from importlib import import_module
from random import Random
from typing import Any, TypeAlias

from irtest.frontends import frontend_of, load
from irtest.io.model_files import identify
from irtest.io.onnx_objects import as_proto, is_a
from irtest.ir import Error, Module, verify
from irtest.testing import respelling

Respell: TypeAlias = Callable[[Any, Random, float], Any]
"""Takes a model, a source of randomness, and the share of the possible changes to make."""

Validator: TypeAlias = Callable[[Any], object]


class ModelAdapter:
    """A model of which nothing is known but that `irtest.load` takes it."""

    names_outputs = False
    """Whether callers find outputs by name, so that a pass must keep the names."""
    can_be_edited = True

    def copy(self, model: Any) -> Any:
        try:
            return copy.deepcopy(model)
        except Exception as error:
            raise Error(f"a pass needs a copy of the model, but deepcopy fails: {error}") from error

    def as_result(self, made: Any, original: Any) -> Any:
        """What a pass made, as a model of the kind of `original`. `None` if it is no such model."""
        return made if callable(made) else None

    def validators(self) -> Iterable[Validator]:
        """Functions that raise for a model that is not well formed."""
        return ()

    def fault(self, model: Any) -> Exception | None:
        """Why `model` is not well formed."""
        return next(filter(None, (_raised(check, model) for check in self.validators())), None)

    def flaw(self, result: Any, original: Any) -> Exception | None:
        """Why `result` is not well formed. A check that `original` fails too does not count."""
        for validate in self.validators():
            if (error := _raised(validate, result)) and not _raised(validate, original):
                return error
        return None

    def outline(self, model: Any) -> Counter[Hashable]:
        """Counts of the source's own ops, which lowering may hide: a Gemm is matmul and add."""
        return Counter()

    def spelling(self, model: Any) -> Hashable:
        """Counts of those of the source's nodes that compute nothing."""
        return None

    def respellings(self) -> Mapping[str, Respell]:
        return {}


def _raised(validate: Validator, model: Any) -> Exception | None:
    try:
        validate(model)
    except Exception as error:
        return error
    return None


class _IR(ModelAdapter):
    names_outputs = True
    can_be_edited = False

    def copy(self, model: Any) -> Any:
        return model

    def as_result(self, made: Any, original: Any) -> Any:
        return made if isinstance(made, Module) else None

    def validators(self) -> Iterable[Validator]:
        return (verify,)

    def respellings(self) -> Mapping[str, Respell]:
        return respelling.RESPELLINGS


class _Onnx(ModelAdapter):
    names_outputs = True
    _IDLE = ("Identity", "Constant")

    def as_result(self, made: Any, original: Any) -> Any:
        # Given a message, onnxscript reports on the model of onnx-ir that it made of it.
        model = made if isinstance(made, type(original)) else as_proto(made)
        return model if isinstance(model, type(original)) else None

    def validators(self) -> Iterable[Validator]:
        from onnx.checker import check_model

        return check_model, lambda model: check_model(model, full_check=True)

    def outline(self, model: Any) -> Counter[Hashable]:
        return Counter(op for op in self._op_types(model) if op not in self._IDLE)

    def spelling(self, model: Any) -> Hashable:
        counts = Counter(self._op_types(model))
        return *(counts[op] for op in self._IDLE), len(model.graph.initializer)

    def _op_types(self, model: Any) -> Iterable[str]:
        from irtest.frontends.onnx.topology import all_graphs

        return (node.op_type for graph in all_graphs(model.graph) for node in graph.node)

    def respellings(self) -> Mapping[str, Respell]:
        from irtest.testing.onnx_respelling import RESPELLINGS

        return RESPELLINGS


class _OnnxIR(_Onnx):
    """An `onnx_ir.Model`, which is looked at as the message that it would be saved as."""

    def copy(self, model: Any) -> Any:
        return as_ir_model(model)

    def validators(self) -> Iterable[Validator]:
        return [partial(_on_proto, validate) for validate in super().validators()]

    def outline(self, model: Any) -> Counter[Hashable]:
        return super().outline(as_proto(model))

    def spelling(self, model: Any) -> Hashable:
        return super().spelling(as_proto(model))

    def respellings(self) -> Mapping[str, Respell]:
        def through_proto(respell: Respell) -> Respell:
            return lambda model, rng, share: as_ir_model(respell(as_proto(model), rng, share))

        return {how: through_proto(respell) for how, respell in super().respellings().items()}


def _on_proto(validate: Validator, model: Any) -> object:
    return validate(as_proto(model))


def as_ir_model(model: Any) -> Any:
    """A new `onnx_ir.Model`, which shares nothing with `model`."""
    return import_module("onnx_ir").from_proto(copy.deepcopy(as_proto(model)))


class _Torch(ModelAdapter):
    def as_result(self, made: Any, original: Any) -> Any:
        if hasattr(made, "recompile"):
            # Until then it runs the code of the graph as it was before the pass.
            made.recompile()
        return made if callable(made) or hasattr(made, "graph_module") else None

    def validators(self) -> Iterable[Validator]:
        return (lambda model: hasattr(model, "graph") and model.graph.lint(),)

    def outline(self, model: Any) -> Counter[Hashable]:
        nodes = getattr(getattr(model, "graph", None), "nodes", ())
        return Counter(
            getattr(node.target, "__name__", node.target) if node.op != "call_module" else node.op
            for node in nodes
            if node.op.startswith("call_")
        )


class _Relax(ModelAdapter):
    def copy(self, model: Any) -> Any:
        # Functions are immutable; only the module's table of them can be edited.
        return model.clone() if hasattr(model, "clone") else model

    def as_result(self, made: Any, original: Any) -> Any:
        return made if isinstance(made, type(original)) else None

    def validators(self) -> Iterable[Validator]:
        def well_formed(model: Any) -> None:
            # Older releases answer False where newer ones raise.
            if import_module("tvm.relax.analysis").well_formed(model) is False:
                raise ValueError("relax.analysis.well_formed refuses it")

        return (well_formed,)

    def spelling(self, model: Any) -> Hashable:
        return import_module("tvm_ffi").structural_hash(model)


_BY_FRONTEND = {"onnx": _Onnx(), "torch": _Torch(), "relax": _Relax()}


def adapter_of(model: Any, example_inputs: Any = None) -> ModelAdapter:
    if isinstance(model, Module):
        return _IR()
    if is_a(model, "onnx_ir", "Model"):
        return _OnnxIR()
    return _BY_FRONTEND.get(frontend_of(model, example_inputs) or "", ModelAdapter())


def in_memory(model: Any) -> Any:
    """An ONNX file as a ModelProto with its weights, any other file as a Module, else the model."""
    if is_a(model, "onnx_ir", "PassResult"):
        return model.model
    if not isinstance(model, str | os.PathLike):
        return as_proto(model) if is_a(model, "onnxscript", "OnnxFunction") else model
    file = identify(model)
    if file.reader != "onnx":
        return load(file.path)
    from irtest.frontends.onnx.reading import read_whole

    return read_whole(file)
