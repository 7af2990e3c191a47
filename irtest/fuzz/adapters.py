"""Ready-made targets: other people's optimisers, and irtest's round trips and canonical form."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from attrs import evolve, frozen

from irtest.base.wording import install_hint
from irtest.compare.options import Options
from irtest.compare.proof.miter import build_miter, inlined
from irtest.compare.proof.signature import joint_signature
from irtest.frontends.onnx.sessions import open_session
from irtest.fuzz.editing.ir_graph import IrEditor
from irtest.ir import Block, CannotRun, Error, Module, TupleExpr, dims, types
from irtest.passes.state import carried_through
from irtest.testing.roundtrip_routes import ROUTES

Transform: TypeAlias = Callable[[Any], Any]

SLOWNESS = {"tvm": 6, "roundtrip-torch": 6}
"""How much longer than others these may take by default: they compile or trace."""


class Refused(Exception):
    """Raise this from a pass for a model that it does not support. That is no finding."""


@frozen
class Executable:
    """What a compiler gives instead of a model: a function of the inputs, in order."""

    run: Callable[..., Any]


def _optimised_offline(model: Any) -> Any:
    """The extended level is the highest whose result does not depend on the processor."""
    data = model.SerializeToString()
    with TemporaryDirectory(prefix="irtest-") as folder:
        saved = Path(folder, "optimised.onnx")
        try:
            open_session(data, "ORT_ENABLE_EXTENDED", save_to=saved)
        except Exception:
            try:
                open_session(data)
            except Exception as error:
                raise Refused(f"onnxruntime cannot load it unoptimised: {error}") from None
            raise
        return type(model).FromString(saved.read_bytes())


def _compiled_by_tvm(model: Any) -> Executable:
    from tvm.relax.frontend.onnx import from_onnx

    from irtest.frontends.relax.machine import Machine, summary

    # TVM has no one way to say that it does not support something, so no refusal is a finding.
    try:
        with warnings.catch_warnings(action="ignore"):
            imported = from_onnx(model)
    except Exception as error:
        raise Refused(f"TVM cannot import it: {summary(error)}") from None
    try:
        return Executable(Machine(imported, "main"))
    except CannotRun as error:
        raise Refused(str(error)) from None


ADAPTERS: Mapping[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "onnxoptimizer": ("onnxoptimizer", lambda library, model: library.optimize(model)),
    "onnxsim": ("onnxsim", lambda library, model: library.simplify(model)[0]),
    "onnxslim": ("onnxslim", lambda library, model: library.slim(model)),
    "onnxscript": ("onnxscript.optimizer", lambda library, model: library.optimize(model)),
    "onnxruntime": ("onnxruntime", lambda _, model: _optimised_offline(model)),
    "tvm": ("tvm.relax.frontend.onnx", lambda _, model: _compiled_by_tvm(model)),
}
"""By package: the module to import, and a function of that module and an ONNX model."""

_EXTRAS = {"onnxruntime": "ort", "tvm": "tvm"}


def load_adapter(name: str) -> tuple[Transform, str]:
    """A function on ONNX models, and the version of its package."""
    module, transform = ADAPTERS[name]
    try:
        version, library = import_module(name).__version__, import_module(module)
    except ImportError as error:
        advice = install_hint(_EXTRAS[name]) if name in _EXTRAS else f"run: pip install {name}"
        raise Error(f"cannot import {name} ({error}); {advice}") from None
    return partial(transform, library), version


def _round_trip(via: str, module: Module) -> Module:
    with TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True) as folder:
        try:
            return ROUTES[via](module, Path(folder))
        except CannotRun as error:
            from irtest.codegen.onnx.lowering import NotExportable

            if isinstance(error, NotExportable) or via == "torch":
                raise Refused(str(error)) from None
            raise


def _canonical_form(module: Module) -> Module:
    """What a proof takes `module` to be. Unlike `canonicalize`, it assumes that no dim is 0."""
    flat = inlined(module)
    signature = joint_signature(flat.main, flat.main, Options())
    miter = build_miter(flat, flat, signature)
    outputs = miter.a.outputs
    function = evolve(
        flat.main,
        params=tuple(miter.graph.params),
        blocks=(Block(tuple(miter.graph.cone(outputs))),),
        result=outputs[0] if len(outputs) == 1 else TupleExpr(outputs),
    )
    editor = IrEditor(Module((function,)))
    symbols = types.symbol_sites(param.type for param in function.params)
    sizes = {name: dims.symbol(name) for name in symbols}
    return editor.build(evolve(editor.first, sizes=sizes))[0]


OURS: Mapping[str, Transform] = {
    **{f"roundtrip-{via}": partial(_round_trip, via) for via in ROUTES},
    "canonical-form": partial(carried_through, _canonical_form),
}
"""Our own targets that are not passes."""
