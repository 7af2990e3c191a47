"""The mixed model as it will be written, and a run of it that trusts nothing of the simulation."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from attrs import frozen

from irtest.base.errors import Error
from irtest.compare.problem import Problem
from irtest.compare.rounding.narrow import NARROW, WideRun, peak, rounded
from irtest.compare.rounding.runs import Meter, Trial
from irtest.frontends import load
from irtest.frontends.onnx.fast_import import ModelProto
from irtest.frontends.onnx.tensors import TensorReader
from irtest.ir import Constant, Var
from irtest.ir.dtypes import Array, float_format
from irtest.ir.op import Value
from irtest.ir.signatures import output_names
from irtest.lossy.narrowing.ranges import Extent
from irtest.lossy.narrowing.simulation import Outputs
from irtest.lossy.onnx_source import OnnxSource
from irtest.lossy.program import label
from irtest.ops.control import flatten
from irtest.passes.state import first_call

_LARGE = 1024


@frozen(eq=False)
class MixedOnnx:
    proto: ModelProto
    source: OnnxSource

    def save(self, path: str | os.PathLike[str]) -> None:
        """Weights go to `PATH.data` if the original had external data, or they are too large."""
        from irtest.codegen.onnx.saving import Exported

        file, source = Path(path), self.source
        originals: Sequence[Path] = [source.file.path, *source.data_files] if source.file else []
        for target in (file, file.with_name(f"{file.name}.data")):
            if target.exists() and any(x.exists() and target.samefile(x) for x in originals):
                raise Error(f"cannot write {target}: it is part of the original model")
        model, weights = ModelProto(), []
        model.CopyFrom(self.proto)
        for at, tensor in enumerate(model.graph.initializer):
            if len(tensor.raw_data) >= _LARGE:
                weights.append((at, TensorReader(None).read(tensor)))
                tensor.ClearField("raw_data")
        Exported(model, weights).save(file, bool(source.data_files) or None)


class Reloaded(WideRun):
    """Runs the written model by its own dtypes, and notes what overflows."""

    def __init__(self, proto: ModelProto, problem: Problem) -> None:
        super().__init__(Meter())
        self.function = first_call(load(proto)).main
        self.chosen = [output_names(self.function).index(x) for x in problem.matching.outputs]
        self.overflows: dict[str, Extent] = {}
        self._widened: dict[int, Array] = {}

    def __call__(self, trial: Trial) -> Outputs:
        outputs = list(flatten([self.run(self.function, trial.arrays)]))
        return [outputs[at] for at in self.chosen]

    def constant(self, constant: Constant) -> Value:
        data = constant.data
        if constant.type.dtype in NARROW and id(data) not in self._widened:
            self._widened[id(data)] = data.astype(np.float32)
        return self._widened.get(id(data), data)

    def narrowed(self, var: Var, value: Array, dtype: str) -> Array:
        if peak(value) > float_format(dtype).largest:
            self.overflows.setdefault(label(var), Extent.of(value))
        return rounded(value, dtype)
