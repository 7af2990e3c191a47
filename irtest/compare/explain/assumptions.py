"""Puts into words what the planner took for granted about the inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from irtest.compare.inputs.filling import index_range
from irtest.compare.inputs.planner import Setting
from irtest.compare.rounding.runs import Trial
from irtest.ir import Var
from irtest.ir.dtypes import is_float
from irtest.ir.signatures import tensor_type


def negative_indices(setting: Setting, params: Sequence[Var], trial: Trial) -> Iterator[str]:
    """Notes on the inputs of `trial` that count from the end, which some runtimes refuse."""
    for param, array in zip(params, trial.arrays, strict=True):
        constraint = setting.constraints[param]
        if constraint.tables and not constraint.mask and array.size:
            first, count = index_range(constraint, trial.sizes)
            if array.min() < 0 <= first.min():
                low, high = first.max(), (first + count).min() - 1
                yield (
                    f"the witness has a negative index in {param.name}; if yours never do, "
                    f"pass --range {param.name}={low:.0f}:{high:.0f}"
                )


def assumptions(setting: Setting, sizes: Mapping[str, int]) -> list[str]:
    """What was assumed of the inputs, in words."""
    found = []
    for param, constraint in setting.constraints.items():
        dtype = tensor_type(param).dtype
        if param in setting.ranges:
            low, high = setting.ranges[param]
            found.append(f"{param.name} in [{low:g}, {high:g}]")
        elif constraint.mask and dtype != "bool":
            found.append(f"{param.name} in {{0, 1}}" + " on ordinary trials" * is_float(dtype))
        elif constraint.tables:
            first, count = index_range(constraint, sizes)
            spans = [f"[{p:.0f}, {p + n:.0f})" for p, n in zip(first, count, strict=True)]
            found.append(f"{param.name} in {' x '.join(spans)}")
        elif constraint.positions:
            found.append(f"{param.name} is not negative")
        elif constraint.structural:
            found.append(f"{param.name} is small, as it sets a size or a count")
    return found
