"""A report as one object of strictly valid JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from irtest.compare.report import Report
from irtest.ir.dtypes import name_of
from irtest.ir.structure import StructuralDiff

SCHEMA = 1

_LEADING = ("verdict", "evidence", "structural_equal", "witness", "culprit", "notes")


def report_object(report: Report) -> dict[str, Any]:
    """Every field of the report. Of the witness, it holds only shapes and dtypes."""
    names = dict.fromkeys([*_LEADING, *attrs.fields_dict(Report)])
    fields = {name: getattr(report, name) for name in names}
    return plain({"schema": SCHEMA, **fields})


def structure_object(structure: StructuralDiff) -> dict[str, Any]:
    """The same keys, for structure alone."""
    return report_object(structure_report(structure))


def structure_report(structure: StructuralDiff) -> Report:
    """Structure alone can never say `different`."""
    reason = "only the structure was compared"
    if structure.equal:
        return Report("equivalent", "structural", reason, structure)
    return Report("inconclusive", None, reason, structure)


def dumps(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, indent=2, allow_nan=False)


def plain(value: Any) -> Any:
    """`value` in JSON's own types."""
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False, filter=lambda field, _: bool(field.repr))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return {"shape": list(value.shape), "dtype": name_of(value.dtype)}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such numbers. Python's `float` and JavaScript's `Number` read these words.
        return json.dumps(value)
    return value
