"""The canonical form on the corpus and on real models."""

import json
from pathlib import Path

import pytest

from benchmarks.models import path
from irtest import load
from irtest.ir import verify
from irtest.ir.structure import structural_equal
from irtest.passes import canonicalize, fold_batch_norm, fuse
from tests.passes.support import count_ops, inputs_for, outcome, proves

CASES = sorted((Path(__file__).parents[1] / "pairs").glob("*/case.json"))


def check_round_trip(module):
    canonical = canonicalize(module)
    fused = fuse(canonical)
    verify(fused)
    assert structural_equal(canonicalize(canonical), canonical)
    assert proves(module, canonical) and proves(module, fused)
    return fused


@pytest.mark.parametrize("file", CASES, ids=lambda file: file.parent.name)
def test_corpus(file):
    case = json.loads(file.read_text())
    a, b = (load(file.with_name(f"{side}.onnxtxt")) for side in "ab")
    for module in (a, b):
        check_round_trip(module)
    if case["kind"] == "spelling":
        assert proves(a, b) and proves(b, a)
        assert structural_equal(canonicalize(a), canonicalize(b))
    elif case["expect"] == "different" and case["kind"] != "interface":
        assert not proves(a, b, sizes=case.get("options", {}).get("dims"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "distilgpt2", "resnet50"])
def test_real_models_round_trip_bit_for_bit(name):
    module = load(path(name))
    fused = check_round_trip(module)
    arrays = [abs(array) for array in inputs_for(module)]
    assert outcome(module, arrays) is not None
    assert outcome(fused, arrays) == outcome(module, arrays)


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", ["onnxslim", "onnxsim", "ort_basic"])
@pytest.mark.parametrize("name", ["minilm", "distilgpt2", "resnet50"])
def test_what_simplifiers_do_to_real_models_is_proved(name, optimiser):
    assert proves(load(path(name)), load(path(f"{name}.{optimiser}")))


@pytest.mark.slow
def test_every_norm_of_resnet_folds():
    module = canonicalize(load(path("resnet50")))
    assert (count_ops(module)["batch_norm"], count_ops(fold_batch_norm(module))["batch_norm"]) == (
        53,
        0,
    )
