"""Whether a pass has kept what callers rely on: functions, inputs and outputs."""

from __future__ import annotations

from collections.abc import Hashable

from irtest.ir import Dim, Function, Module, dims, types
from irtest.ir.dtypes import ANY
from irtest.ir.signatures import output_names


def signature_change(before: Module, after: Module, names_outputs: bool) -> str | None:
    """What changed, in words. Dims may be renamed, and the shapes of outputs are meaning."""
    old, new = (sorted(function.name for function in m.public) for m in (before, after))
    if old != new:
        return f"the public functions were {', '.join(old)} and are now {', '.join(new) or 'none'}"
    for function in before.public:
        other = after.by_name[function.name]
        if _inputs(function) != _inputs(other) or not _same_outputs(function, other, names_outputs):
            return f"it was {_described(function)} and is now {_described(other)}"
    return None


def _inputs(function: Function) -> list[Hashable]:
    """Each symbol is known by where it first stands, as an unknown size is."""
    leaves = [leaf for param in function.params for leaf in types.leaves(param.type)]
    sites = types.symbol_sites(leaves)
    renamed: dict[str, Dim] = {name: dims.symbol(str(site)) for name, site in sites.items()}
    found: list[Hashable] = [param.name for param in function.params]
    for at, leaf in enumerate(leaves):
        found.append((leaf.dtype, leaf.rank))
        for axis, size in enumerate(leaf.shape or ()):
            unknown = dims.symbol(str((at, axis)))
            found.append(unknown if size is None else dims.substitute(size, renamed))
    return found


def _same_outputs(old: Function, new: Function, by_name: bool) -> bool:
    before, after = (types.leaves(function.result.type) for function in (old, new))
    if len(before) != len(after) or (by_name and old.outputs and old.outputs != new.outputs):
        return False
    pairs = zip(before, after, strict=True)
    return all(p.dtype == q.dtype or ANY in (p.dtype, q.dtype) for p, q in pairs)


def _described(function: Function) -> str:
    params = ", ".join(f"{param.name}: {param.type}" for param in function.params)
    outputs = zip(output_names(function), types.leaves(function.result.type), strict=True)
    results = ", ".join(f"{name}: {type_}" for name, type_ in outputs)
    return f"{function.name}({params}) -> ({results})"
