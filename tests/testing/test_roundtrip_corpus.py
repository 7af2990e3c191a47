"""Every graph of the corpus, and the real models, through each route."""

from itertools import product
from pathlib import Path

import pytest

import irtest

GRAPHS = sorted((Path(__file__).parents[1] / "pairs").glob("*/?.onnxtxt"))
REAL_MODELS = ["minilm", "resnet50", "distilgpt2"]
TRIPS = list(product(["builder", "text", "onnx"], ["", "canonicalize,fuse"]))


def assert_survives(model, via, passes):
    report = irtest.assert_roundtrip(model, via, passes)
    assert via == "onnx" or report.evidence in ("structural", "proved"), (via, passes)


@pytest.mark.parametrize("path", GRAPHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_corpus_survives(path):
    module = irtest.load(path)
    for via, passes in TRIPS:
        assert_survives(module, via, passes)


@pytest.mark.slow
@pytest.mark.parametrize(("via", "passes"), TRIPS)
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_models_survive(name, via, passes):
    from benchmarks import models

    assert_survives(models.path(name), via, passes)
