"""Saves a witness, and beside it the part of the model that a runtime gets wrong."""

from __future__ import annotations

from pathlib import Path

from irtest.arrays.samples import write_arrays
from irtest.compare import Report
from irtest.io.writing import is_stream, write_whole


def save_witness(report: Report, path: Path) -> list[Path]:
    """Gives the paths of the part and of its inputs, if there is one."""
    assert report.witness is not None
    write_arrays(path, report.witness)
    part = report.runtime_fault.reproducer if report.runtime_fault else None
    if part is None or is_stream(path):
        return []
    model, inputs = (path.with_name(f"{path.stem}.part{end}") for end in (part.suffix, ".npz"))
    write_whole(model, part.model)
    write_arrays(inputs, part.inputs)
    return [model, inputs]
