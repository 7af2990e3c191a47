"""The structural answer by itself, where there is room to say where the modules first part."""

from __future__ import annotations

from irtest.base.wording import Line
from irtest.ir.structure import StructuralDiff
from irtest.views.text import structure_lines


def structural_answer(structure: StructuralDiff) -> list[Line]:
    (_, heading), *differences = structure_lines(structure)
    if structure.equal:
        return [("good", heading)]
    return [("bad", heading), ("plain", f"first       {structure.first_mismatch}"), *differences]
