"""Cases, each fixed by an id such as `relu_capped-0-7`: a rule, a seed and a number."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from benchmarks.mutation import runtime
from benchmarks.mutation.families import FAMILIES
from benchmarks.mutation.faults import FAULTS
from benchmarks.mutation.graph import Graph, Ranges
from benchmarks.mutation.rewrites import REWRITES
from benchmarks.mutation.rule import Rule

NODE_COUNTS = range(5, 41)
MAX_ATTEMPTS = 5000


@dataclass(frozen=True)
class Case:
    """`a` is the generated graph, `host` is `a` legally rewritten, and `b` is `host` with a fault.

    Either step may be absent. `culprits` are the values of `b` that the fault changed.
    """

    id: str
    family: str
    a: onnx.ModelProto
    host: onnx.ModelProto
    b: onnx.ModelProto
    ranges: Ranges
    rewrites: tuple[str, ...]
    culprits: tuple[str, ...]

    @property
    def is_fault(self) -> bool:
        return self.b is not self.host

    def rng(self) -> np.random.Generator:
        return _rng(f"inputs of {self.id}")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.a, folder / "a.onnx")
        onnx.save(self.b, folder / "b.onnx")


def case_ids(rules: dict[str, Rule], count: int, seed: int) -> list[str]:
    """`count` ids that use the rules in turn."""
    ids = (f"{name}-{seed}-{number}" for number in itertools.count() for name in rules)
    return list(itertools.islice(ids, count))


def build(case_id: str) -> Case:
    """The case with this id. A fault with an odd number is planted on a rewritten graph."""
    name, *numbers = case_id.split("-")
    if name not in FAULTS | REWRITES or len(numbers) != 2 or not all(map(str.isdecimal, numbers)):
        raise ValueError(f"{case_id!r} is not a case id; expected one like 'relu_capped-0-7'")
    stacked = int(numbers[1]) % 2 == 1
    rng = _rng(case_id)
    for family, graph in _graphs(rng):
        a = graph.model
        if name in REWRITES:
            if first := REWRITES[name].apply(a, rng):
                b, more = _rewritten(first.model, rng, stacked)
                return Case(case_id, family, a, b, b, graph.ranges, (name, *more), ())
        elif any(node.op_type in FAULTS[name].op_types for node in a.graph.node):
            host, rewrites = _rewritten(a, rng, stacked)
            fault = FAULTS[name].apply(host, rng)
            # A fault that any checker of types would reject is too easy.
            if fault and runtime.is_valid(fault.model):
                return Case(
                    case_id, family, a, host, fault.model, graph.ranges, rewrites, fault.changed
                )
    raise LookupError(f"{name} applies to none of {MAX_ATTEMPTS} generated graphs")


def _rng(text: str) -> np.random.Generator:
    return np.random.default_rng(list(text.encode()))


def _graphs(rng: np.random.Generator) -> Iterator[tuple[str, Graph]]:
    for _ in range(MAX_ATTEMPTS):
        graph = Graph.empty(rng)
        family = graph.pick(FAMILIES)
        family(graph)
        graph.finish()
        if len(graph.nodes) in NODE_COUNTS:
            yield family.__name__, graph


def _rewritten(
    model: onnx.ModelProto, rng: np.random.Generator, wanted: bool
) -> tuple[onnx.ModelProto, tuple[str, ...]]:
    """`model` after one to four random rewrites, if any are wanted, and their names."""
    count = rng.integers(1, 5) if wanted else 0
    applied: list[str] = []
    for name in rng.permutation(list(REWRITES)).tolist():
        if len(applied) < count and (edited := REWRITES[name].apply(model, rng)):
            model = edited.model
            applied.append(name)
    return model, tuple(applied)
