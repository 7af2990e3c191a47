"""The generator exposes each faulty pass well within a campaign, and accuses no correct one."""

from pathlib import Path

import pytest

from benchmarks.faulty_passes import CORRECT, FAULTY, RELEASED
from benchmarks.faulty_passes.__main__ import tallies


def unexposed(subjects):
    found = tallies(subjects, range(1500), enough=1)
    return [name for name, tally in found.items() if not tally.exposing]


def test_each_faulty_pass_is_named_after_a_pair():
    pairs = {path.name for path in (Path(__file__).parents[1] / "pairs").iterdir()}
    assert {name.replace("_", "-") for name in FAULTY} <= pairs


@pytest.mark.slow
def test_every_faulty_pass_is_exposed():
    assert unexposed(FAULTY) == []


@pytest.mark.slow
def test_the_faults_of_released_optimisers_are_exposed():
    assert unexposed(RELEASED) == []


@pytest.mark.slow
def test_correct_passes_fire_and_are_never_accused():
    for name, tally in tallies(CORRECT, range(1500), enough=1).items():
        assert (tally.fired > 0, tally.exposing) == (True, []), name
