"""Which model a seed stands for: a generated graph, or a mutant of models from a corpus."""

from __future__ import annotations

from collections.abc import Mapping
from random import Random
from typing import Any

from attrs import evolve, field, frozen

from irtest.frontends import load
from irtest.fuzz.corpus.entries import Corpus, Entry
from irtest.fuzz.generator import generate
from irtest.fuzz.models import unpacked
from irtest.fuzz.pytorch.views import with_strided_inputs
from irtest.fuzz.targets import Target

_CASES_PER_SEED = 1 << 32
# One case in this many is a model of the corpus as it is, until each has had its turn.
_UNCHANGED_EVERY = 8


@frozen
class CaseSeed:
    """All that a worker needs to make a case, so that it never has to see the corpus."""

    seed: int
    favour: Mapping[str, float] = field(factory=dict)
    start: Entry | None = None
    donor: Entry | None = None
    """What may be spliced with `start`. Without it, `start` stays as it is."""

    @property
    def index(self) -> int:
        return self.seed % _CASES_PER_SEED


@frozen(eq=False)
class Drawn:
    model: Any
    features: tuple[str, ...] = ()
    """The generator's motifs and ops, or the names of the mutations."""


def seed_of(campaign_seed: int, index: int) -> int:
    return campaign_seed * _CASES_PER_SEED + index


def case_seed(seed: int, favour: Mapping[str, float], corpus: Corpus | None) -> CaseSeed:
    if corpus is None:
        return CaseSeed(seed, favour)
    turn, rest = divmod(seed % _CASES_PER_SEED, _UNCHANGED_EVERY)
    if rest == 0 and turn < len(corpus.entries):
        return CaseSeed(seed, favour, corpus.entries[turn])
    return CaseSeed(seed, favour, *Random(f"parents {seed}").choices(corpus.entries, k=2))


def drawn(case: CaseSeed, target: Target) -> Drawn:
    if case.start is None:
        generated = generate(case.seed, format=target.format or "ir", favour=case.favour)
        found = Drawn(generated.model, generated.features)
    else:
        found = _from_corpus(case, case.start, as_onnx=target.format == "onnx")
    if target.takes_programs:
        return evolve(found, model=with_strided_inputs(found.model, Random(f"views {case.seed}")))
    return found


def _from_corpus(case: CaseSeed, start: Entry, as_onnx: bool) -> Drawn:
    import onnx

    from irtest.fuzz.corpus.mutants import mutant

    if case.donor is not None:
        model, steps = mutant(start.onnx, case.donor.onnx, Random(f"mutant {case.seed}"))
    elif start.module is not None and not as_onnx:
        return Drawn(unpacked(start.module))
    else:
        model, steps = onnx.load_model_from_string(start.onnx), ()
    return Drawn(model if as_onnx else load(model), steps)
