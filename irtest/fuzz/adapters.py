"""Ready-made targets: other people's tools, and irtest's round trips and canonical form."""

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
from irtest.codegen import compile
from irtest.compare.options import Options
from irtest.compare.proof.miter import build_miter, inlined
from irtest.compare.proof.signature import joint_signature
from irtest.frontends import load
from irtest.frontends.onnx.sessions import open_session
from irtest.fuzz.answers import Executable, Refused
from irtest.fuzz.editing.ir_graph import IrEditor
from irtest.ir import Block, CannotRun, Constant, Error, Module, TupleExpr, Var, dims, types, walk
from irtest.ir.dtypes import Array
from irtest.passes.state import carried_through
from irtest.testing.roundtrip_routes import ROUTES

Transform: TypeAlias = Callable[[Any], Any]

_FOR_COMPILERS = 6
_EXACT_IN_FLOAT32 = 1 << 24


@frozen
class Adapter:
    library: str
    """The module to import."""
    transform: Callable[[Any, Any], Any]
    """A function of that module and a model."""
    extra: str = ""
    """The extra of ours that installs it, if there is one."""
    slowness: int = 1
    """How much longer than others it may take by default."""
    takes_programs: bool = False
    """Whether it gets a graph of our IR as a PyTorch program, rather than an ONNX model."""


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


def _compiled_by_openvino(model: Any) -> Executable:
    """On a CPU it has no arithmetic of 64 bits, and does some on integers in float32."""
    module = load(model)
    bindings = [x for f in module.functions for x in walk.all_bindings(f.bindings)]
    values: list[Var | Constant] = [
        *module.main.params,
        *(x.var for x in bindings),
        *walk.constants_in(bindings),
    ]
    if any(leaf.dtype == "float64" for value in values for leaf in types.leaves(value.type)):
        raise Refused("OpenVINO computes float64 in float32")

    def excuse(witness: Mapping[str, Array]) -> str:
        arrays = [*witness.values(), *compile(module)(**witness)]
        integers = (x.astype(float) for x in arrays if x.dtype.kind in "iu")
        is_large = any(abs(x).max(initial=0) > _EXACT_IN_FLOAT32 for x in integers)
        return "it differs on integers that float32 cannot hold" if is_large else ""

    try:
        # Its default precision depends on the processor, and may be bfloat16.
        return Executable(compile(model, "openvino:f32"), excuse=excuse)
    except CannotRun as error:
        raise Refused(str(error)) from None


_PYTORCH = "irtest.fuzz.pytorch.compilers"

ADAPTERS: Mapping[str, Adapter] = {
    "onnxoptimizer": Adapter("onnxoptimizer", lambda library, model: library.optimize(model)),
    "onnxsim": Adapter("onnxsim", lambda library, model: library.simplify(model)[0]),
    "onnxslim": Adapter("onnxslim", lambda library, model: library.slim(model)),
    "onnxscript": Adapter("onnxscript.optimizer", lambda library, model: library.optimize(model)),
    "onnxruntime": Adapter("onnxruntime", lambda _, model: _optimised_offline(model), "ort"),
    "openvino": Adapter("openvino", lambda _, model: _compiled_by_openvino(model), "openvino"),
    "tvm": Adapter(
        "tvm.relax.frontend.onnx", lambda _, model: _compiled_by_tvm(model), "tvm", _FOR_COMPILERS
    ),
    "inductor": Adapter(
        "torch._inductor.compile_fx",
        lambda _, program: import_module(_PYTORCH).compiled(program),
        "torch",
        2 * _FOR_COMPILERS,
        takes_programs=True,
    ),
    "torch.onnx.export": Adapter(
        "onnxscript.function_libs.torch_lib.ops",
        lambda _, program: import_module(_PYTORCH).exported(program),
        "torch",
        _FOR_COMPILERS,
        takes_programs=True,
    ),
}


def slowness_of(name: str) -> int:
    if name in ADAPTERS:
        return ADAPTERS[name].slowness
    return _FOR_COMPILERS if name == "roundtrip-torch" else 1


def load_adapter(name: str) -> tuple[Transform, str]:
    """A function on models or programs, and the version of its package."""
    adapter = ADAPTERS[name]
    package = "torch" if adapter.takes_programs else name
    try:
        found, library = _imported(package), _imported(adapter.library)
    except ImportError as error:
        missing = (error.name or package).partition(".")[0]
        is_extra = adapter.extra and missing == package
        advice = install_hint(adapter.extra) if is_extra else f"run: pip install {missing}"
        raise Error(f"cannot import {name} ({error}); {advice}") from None
    return partial(adapter.transform, library), str(found.__version__)


def _imported(module: str) -> Any:
    if module != "openvino":
        return import_module(module)
    from irtest.codegen.onnx.openvino import import_without_telemetry

    return import_without_telemetry()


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
