"""Puts into words what the planner took for granted about the inputs."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from irtest.analysis.size_equations import LARGEST_SIZE
from irtest.compare.inputs.filling import index_range
from irtest.compare.inputs.planner import Setting
from irtest.compare.proof.signature import Signature
from irtest.compare.rounding.runs import Trial
from irtest.ir import Var, dims
from irtest.ir.dtypes import is_float
from irtest.ir.operand import Condition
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


def dim_flag(conditions: Iterable[Condition]) -> str:
    """The flag that keeps to those conditions that `--dim` can state."""
    sizes: dict[str, str] = {}
    ends: dict[str, tuple[int, int]] = {}
    for condition in (c for c in conditions if "(" not in str(c)):
        p, q = condition.left, condition.right
        if condition.relation != "<=":
            p, q = (q, p) if isinstance(p, int) else (p, q)
            sizes[str(p)] = str(q)
        elif isinstance(p, int) != isinstance(q, int):
            size = q if isinstance(p, int) else p
            offset = dims.substitute(size, dict.fromkeys(dims.symbols_of([size]), 0))
            assert isinstance(offset, int)
            low, high = ends.get(name := str(size - offset), (0, LARGEST_SIZE))
            low = max(low, p - offset) if isinstance(p, int) else low
            ends[name] = low, min(high, q - offset) if isinstance(q, int) else high
    stated = {name: f"{low}:{high}" for name, (low, high) in ends.items()} | sizes
    words = (f"{name}={size}" for name, size in stated.items())
    return " ".join(f"--dim {shlex.quote(word.replace(' + ', '+'))}" for word in words)


def conventions(signature: Signature) -> list[str]:
    """What a decoder's inputs were taken to keep to."""
    if (decoder := signature.decoder) is None:
        return []
    params = signature.params
    past, new = decoder.past(params), decoder.new(params)
    found = [
        f"a decoder, whose past ({past}) may be empty" if signature.may_be_empty else "a decoder"
    ]
    source = "the past"
    if decoder.mask is not None:
        source = params[decoder.mask].name
        found.append(f"{source} is as long as the past and the new tokens ({dims.add(past, new)})")
    names = [params[at].name for at in signature.derived if at in decoder.positions]
    return found + [f"{name} follows from {source}, and is not negative" for name in names]


def assumptions(signature: Signature, setting: Setting, sizes: Mapping[str, int]) -> list[str]:
    """What was assumed of the inputs that were drawn, in words."""
    found, derived = [], {signature.params[at] for at in signature.derived}
    for param, constraint in setting.constraints.items():
        dtype = tensor_type(param).dtype
        if param in setting.ranges:
            low, high = setting.ranges[param]
            found.append(f"{param.name} in [{low:g}, {high:g}]")
        elif param in derived:
            continue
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
