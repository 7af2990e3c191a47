"""Copies of TVM's modules. They are lowered here, since TVM's own writer crashes in some builds."""

from __future__ import annotations

import pickle
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import tvm_ffi
from tvm import relax

from irtest.base.errors import InvalidModel
from irtest.frontends import load
from irtest.testing.model_adapters import adapter_of
from irtest.testing.monitor.parcels import Capture, Failed, Parcel
from irtest.testing.monitor.relax_callbacks import made_eager


class RelaxCapture(Capture):
    def __init__(self, module: Any) -> None:
        self._module = module.clone()

    @cached_property
    def _parcel(self) -> Parcel:
        flaw = adapter_of(self._module).fault(self._module)
        try:
            return Parcel("module", pickle.dumps(load(self._module)), str(flaw or ""))
        except Exception as error:
            is_invalid = flaw is not None or isinstance(error, InvalidModel)
            return Failed("invalid" if is_invalid else "unsent", error).parcel()

    def parcel(self) -> Parcel:
        return self._parcel

    def as_result_of(self, before: Capture) -> Capture:
        if not isinstance(before, RelaxCapture):
            return self
        return RelaxCapture(made_eager(self._module, before._module))

    def is_same(self, other: Capture) -> bool:
        if not isinstance(other, RelaxCapture):
            return False
        return bool(tvm_ffi.structural_equal(self._module, other._module))

    def ops(self) -> Iterable[str]:
        return re.findall(r"(?:= |^\s+)R\.([a-z_][\w.]*)\(", self._module.script(), re.MULTILINE)


def capture_relax(module: Any) -> Capture | None:
    """`None` for a module of kernels alone."""
    has_graph = any(isinstance(item, relax.Function) for item in module.functions.values())
    return RelaxCapture(module) if has_graph else None
