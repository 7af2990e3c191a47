"""Cases, each fixed by an id such as `relu_capped-0-7`: a rule, a seed and a number.

The id `relu_capped-0-7-embedded` stands for the same pair inside a graph of real size.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from benchmarks.mutation import runtime
from benchmarks.mutation.families import GENERAL, Family
from benchmarks.mutation.faults import FAULTS
from benchmarks.mutation.graph import Graph, Hint, Ranges
from benchmarks.mutation.rewrites import REWRITES
from benchmarks.mutation.rule import Rule
from benchmarks.mutation.surroundings import Surroundings

RULES = FAULTS | REWRITES
EMBEDDED = "-embedded"
NODE_COUNTS = range(5, 51)
MAX_ATTEMPTS = 5000


@dataclass(frozen=True)
class Case:
    """`a` is the generated graph, `host` is `a` legally rewritten, and `b` is `host` with a fault.

    Either step may be absent. `culprits` are the values of `b` that the fault changed, and
    `hints` are inputs of the pair that may show it.
    """

    id: str
    family: str
    a: onnx.ModelProto
    host: onnx.ModelProto
    b: onnx.ModelProto
    ranges: Ranges
    rewrites: tuple[str, ...]
    culprits: tuple[str, ...] = ()
    hints: tuple[Hint, ...] = ()
    surroundings: Surroundings | None = None

    @property
    def is_fault(self) -> bool:
        return self.b is not self.host

    def rng(self) -> np.random.Generator:
        return _rng(f"inputs of {self.id}")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.a, folder / "a.onnx")
        onnx.save(self.b, folder / "b.onnx")


def case_ids(rules: Sequence[Rule], count: int, seed: int) -> list[str]:
    """`count` ids that use the kinds in turn, and within a kind its rules in turn."""
    kinds = dict.fromkeys(rule.kind for rule in rules)
    streams = [_ids([rule for rule in rules if rule.kind == kind], seed) for kind in kinds]
    return [next(stream) for stream in itertools.islice(itertools.cycle(streams), count)]


def build(case_id: str) -> Case:
    """The case with this id. A fault with an odd number is planted on a rewritten graph."""
    pair_id = case_id.removesuffix(EMBEDDED)
    name, *numbers = pair_id.split("-")
    if name not in RULES or len(numbers) != 2 or not all(map(str.isdecimal, numbers)):
        raise ValueError(f"{case_id!r} is not a case id; expected one like 'relu_capped-0-7'")
    pair = _pair(pair_id, RULES[name], stacked=int(numbers[1]) % 2 == 1)
    return pair if case_id == pair_id else _embedded(pair)


def _ids(rules: Sequence[Rule], seed: int) -> Iterator[str]:
    # Every other rule starts at 1, so that a short run has odd numbers too.
    for turn in itertools.count():
        for position, rule in enumerate(rules):
            yield f"{rule.name}-{seed}-{turn + position % 2}"


def _pair(case_id: str, rule: Rule, *, stacked: bool) -> Case:
    rng = _rng(case_id)
    for family, graph in _graphs(rule.families, rng):
        a, hints = graph.model, tuple(graph.hints)
        if rule.name in REWRITES:
            if first := rule.apply(a, rng):
                b, more = _rewritten(first.model, family, rng, stacked)
                rewrites = (rule.name, *more)
                return Case(case_id, family.__name__, a, b, b, graph.ranges, rewrites, (), hints)
        elif any(node.op_type in rule.op_types for node in a.graph.node):
            host, rewrites = _rewritten(a, family, rng, stacked)
            fault = rule.apply(host, rng)
            # A fault that any checker of types would reject is too easy.
            if fault and runtime.is_valid(fault.model):
                legal = Case(case_id, family.__name__, a, host, host, graph.ranges, rewrites)
                return replace(
                    legal, b=fault.model, culprits=fault.changed, hints=fault.hints or hints
                )
    raise LookupError(f"{rule.name} applies to none of {MAX_ATTEMPTS} generated graphs")


def _embedded(pair: Case) -> Case:
    case_id = pair.id + EMBEDDED
    surroundings = Surroundings(pair.a, _rng(case_id))
    a, host = surroundings.around(pair.a), surroundings.around(pair.host)
    b = surroundings.around(pair.b) if pair.is_fault else host
    return replace(pair, id=case_id, a=a, host=host, b=b, surroundings=surroundings)


def _rng(text: str) -> np.random.Generator:
    return np.random.default_rng(list(text.encode()))


def _graphs(families: Sequence[Family], rng: np.random.Generator) -> Iterator[tuple[Family, Graph]]:
    for _ in range(MAX_ATTEMPTS):
        graph = Graph.empty(rng)
        family = graph.pick(families)
        family(graph)
        graph.finish()
        if len(graph.nodes) in NODE_COUNTS:
            yield family, graph


def _rewritten(
    model: onnx.ModelProto, family: Family, rng: np.random.Generator, wanted: bool
) -> tuple[onnx.ModelProto, tuple[str, ...]]:
    """`model` after one to four random rewrites, if any are wanted, and their names."""
    count = rng.integers(1, 5) if wanted else 0
    # The general rewrites hold in any graph. The others rely on how their families are built.
    names = [
        n for n, rule in REWRITES.items() if rule.families is GENERAL or family in rule.families
    ]
    applied: list[str] = []
    for name in rng.permutation(names).tolist():
        if len(applied) < count and (edited := REWRITES[name].apply(model, rng)):
            model = edited.model
            applied.append(name)
    return model, tuple(applied)
