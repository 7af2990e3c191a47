"""What the kept units come to, in the user's names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from irtest.base.wording import counted, listed
from irtest.compare.rounding.narrow import rounded
from irtest.ir import Call
from irtest.lossy.narrowing.constants import mask_size
from irtest.lossy.narrowing.misfits import Misfits
from irtest.lossy.narrowing.units import Units
from irtest.lossy.onnx_source import name_of
from irtest.lossy.program import label
from irtest.lossy.report import Group, Reason, Share


def groups_of(units: Units, reasons: Mapping[str, tuple[Reason, str]]) -> list[Group]:
    """`reasons` has the weightiest first, and a group goes by the first of its units."""
    found = []
    values = {unit: label(var) for var, unit in units.of.items()}
    rank = {unit: at for at, unit in enumerate(reasons)}
    searched = {unit for unit, (reason, _) in reasons.items() if reason == "accuracy"}
    for nodes in (*units.connected(reasons.keys() - searched), *units.connected(searched)):
        reason, value = reasons[min(nodes, key=rank.__getitem__)]
        found.append(Group(nodes, reason, value or values[nodes[0]]))
    return found


def block_list(misfits: Misfits, kept: set[str]) -> list[str]:
    """With the `Constant` nodes that a converter would otherwise round before a kept node."""
    units = misfits.units
    if units.source is None:
        return [unit for unit in units.names if unit in kept]
    read = (x for x in units.stored.values() if x not in misfits.clamped and units.around(x) & kept)
    exact = {x.name for x in read if not np.array_equal(rounded(x.data, units.to), x.data)}
    constants = [x for x in map(units.source.producers.get, exact) if x and x.op_type == "Constant"]
    listed_units = kept.union(map(name_of, constants))
    return list(
        dict.fromkeys(name_of(x) for x in units.source.nodes if units.of_node(x) in listed_units)
    )


def shares(units: Units, kept: set[str]) -> tuple[Share, Share]:
    """Of the elements of weights, and of the matmuls and convolutions, how many are narrow."""
    inputs = units.source.overridable if units.source else set()
    weights = [
        (x.data.size, kept.isdisjoint(units.around(x)) and x.name not in inputs)
        for x in units.stored.values()
    ]
    calls = ((var, x) for var, x in units.exprs.items() if isinstance(x, Call) and var in units.of)
    products = {units.node[var]: units.of[var] not in kept for var, x in calls if x.op.is_product}
    narrow = sum(size for size, is_narrow in weights if is_narrow)
    return Share(narrow, sum(size for size, _ in weights)), Share(
        sum(products.values()), len(products)
    )


def notes_on(misfits: Misfits, reasons: Mapping[str, tuple[Reason, str]]) -> Iterator[str]:
    units, source = misfits.units, misfits.units.source
    if unseen := [unit for unit, (reason, _) in reasons.items() if reason == "unreached"]:
        yield f"no input reached {listed(unseen, 3)}; give one that does, to narrow that branch"
    if any(reason == "accuracy" for reason, _ in reasons.values()):
        yield "the set only just reaches the measure on these inputs; for a margin, ask for more"
    if source is None:
        if names := [x.name for x, data in misfits.clamped.items() if data is not x.data]:
            yield f"clamp the masks at {listed(names, 3)} to {mask_size(units.to):.5g} in your code"
        return
    if any(reason == "overflow" for reason, _ in reasons.values()):
        yield "onnxruntime's converter casts down between kept nodes, which overflows; -o does not"
    if inputs := [x.name for x in units.stored.values() if x.name in source.overridable]:
        yield f"the initializers {listed(inputs, 3)} are inputs too, and so are stored in float32"
    kept = [node for node in source.nodes if units.of_node(node) in reasons]
    if unnamed := sum(not node.name for node in kept):
        how = "for node_block_list, first set node.name = node.name or node.output[0]"
        yield f"{counted(unnamed, 'kept node')} without a name, named after the first output; {how}"
    if ops := {node.op_type: None for node in kept if units.of_node(node) in units.fixed}:
        why = f"they lack {units.to} in this opset, take sequences, or are functions or opaque"
        yield f"{listed(ops)} stay in float32: {why}"
    if not units.is_writable:
        yield f"no op of this opset takes {units.to}, so it was only simulated; export a later one"
