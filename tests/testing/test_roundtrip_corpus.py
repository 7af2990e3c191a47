"""Every graph of the corpus, and the real models, through each route."""

from pathlib import Path

import pytest

import irtest

GRAPHS = sorted((Path(__file__).parents[1] / "pairs").glob("*/?.onnxtxt"))
REAL_MODELS = ["minilm", "resnet50", "distilgpt2"]

each_route = pytest.mark.parametrize("via", ["builder", "text", "onnx"])
with_and_without_passes = pytest.mark.parametrize("passes", ["", "canonicalize,fuse"])


def assert_survives(path, via, passes):
    report = irtest.assert_roundtrip(path, via, passes)
    assert via == "onnx" or report.evidence in ("structural", "proved")


@each_route
@with_and_without_passes
@pytest.mark.parametrize("path", GRAPHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_corpus_survives(path, via, passes):
    assert_survives(path, via, passes)


@pytest.mark.slow
@each_route
@with_and_without_passes
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_models_survive(name, via, passes):
    from benchmarks import models

    assert_survives(models.path(name), via, passes)
