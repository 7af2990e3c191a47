"""From models of a corpus and a seed to one case."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import onnx

from irtest.fuzz.corpus.cutting import is_small
from irtest.fuzz.corpus.mutations import MUTATIONS
from irtest.fuzz.corpus.splicing import spliced
from irtest.fuzz.corpus.subject import Subject, attempted
from irtest.fuzz.generator import generate

_LENGTHS = (1, 1, 2, 2, 2, 3, 3, 4, 6)
_TRIES_PER_STEP = 12
_SPLICE_WEIGHT = 4


def mutant(start: bytes, donor: bytes, rng: Random) -> tuple[onnx.ModelProto, tuple[str, ...]]:
    """A valid model that runs, and the names of the steps that led to it from `start`."""

    def splice(subject: Subject, other: Any) -> Subject:
        first, second = rng.sample([subject, Subject.of(other)], 2)
        return spliced(first, second, rng)

    def splice_corpus(subject: Subject, rng: Random) -> Subject:
        return splice(subject, onnx.load_model_from_string(donor))

    def splice_generated(subject: Subject, rng: Random) -> Subject:
        return splice(subject, generate(rng.getrandbits(32), format="onnx").model)

    weights: dict[Callable[[Subject, Random], Subject], int] = {
        **MUTATIONS,
        splice_corpus: _SPLICE_WEIGHT,
        splice_generated: _SPLICE_WEIGHT,
    }
    subject, steps = Subject.of(onnx.load_model_from_string(start)), []
    for _ in range(rng.choice(_LENGTHS)):
        for step in rng.choices(list(weights), list(weights.values()), k=_TRIES_PER_STEP):
            if found := attempted(partial(step, subject, rng), partial(_is_sound, subject)):
                subject = found
                steps.append(step.__name__)
                break
    return subject.model, tuple(steps)


def _is_sound(old: Subject, new: Subject) -> bool:
    """ONNX's checker lets many a bad attribute through, so onnxruntime has a say too."""
    if new.model.graph == old.model.graph and new.opset == old.opset:
        return False
    if not is_small(new.graph) or new.example is None:
        return False
    return new.is_portable or (old.example is not None and not old.is_portable)
