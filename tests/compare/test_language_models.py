"""Decoders with a cache, against their sources, their optimised forms and their faults."""

import sys

import numpy as np
import pytest
import torch

import irtest
from benchmarks.models import cache, optimisers
from benchmarks.models.fused import write_fused
from tests.compare.support import WITNESS, answer, run_in_onnxruntime

transformers = pytest.importorskip("transformers")
from tests.frontends.torch import decoders  # noqa: E402

pytestmark = pytest.mark.slow

OPTIMISERS = [
    optimisers.onnxscript,
    optimisers.onnxscript_fusions,
    optimisers.ort_extended,
    optimisers.ort_transformers,
]
UNPADDED = {"ranges": {"attention_mask": (1, 1)}}
ONE_UNPADDED_ROW = {"dims": {"batch": 1}, **UNPADDED}


def assert_confirmed(report, a, b):
    p, q = (run_in_onnxruntime(str(model), report.witness) for model in (a, b))
    assert p is not None, report
    name = report.gaps[0].output
    assert q is None or np.abs(p[name] - q[name]).max() > 1e-3, report


def assert_located(report, *parts):
    assert answer(report) == WITNESS, report
    assert len(report.culprit.b) <= 12, report
    assert any(part in name for name in report.culprit.b for part in parts), report


def assert_optimisers_keep_it(path, folder):
    for optimise in OPTIMISERS:
        optimise(path, optimised := folder / f"{optimise.__name__}.onnx")
        report = irtest.diff(path, optimised)
        if report.verdict != "equivalent":
            assert report.verdict == "different", report
            assert_confirmed(report, path, optimised)


@pytest.mark.parametrize("family", decoders.FAMILIES)
def test_an_export_is_its_source_and_what_optimisers_make_of_it(family, tmp_path):
    path = decoders.export(model := decoders.decoder(family), tmp_path / "model.onnx")
    irtest.assert_equivalent(model, path)
    assert_optimisers_keep_it(path, tmp_path)


# transformers has no SDPA for Gemma-2, whose scores are capped.
@pytest.mark.parametrize("family", ["llama", "mistral", "phi3", "mixtral"])
def test_sdpa_and_eager_attention_differ_only_at_padded_positions(family):
    eager, sdpa = (decoders.decoder(family, kind) for kind in ("eager", "sdpa"))
    irtest.assert_equivalent(eager, sdpa, **UNPADDED)
    report = irtest.diff(eager, sdpa)
    assert {case.outcome for case in report.cases} == {"agrees", "differs at padding"}
    assert report.accept == "--range attention_mask=1:1"
    fed = decoders.flat_arguments({name: torch.tensor(x) for name, x in report.witness.items()})
    p, q = (decoders.WithFlatCache(model)(*fed)[0] for model in (eager, sdpa))
    assert (p - q).abs().max() > 1e-3


def neighbours_rotated(x):
    return torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)


@pytest.mark.parametrize("family", decoders.FAMILIES)
def test_faults_in_the_rotation_are_located(family, monkeypatch):
    right = irtest.load(decoders.decoder(family))
    assert_located(irtest.diff(right, decoders.decoder(family, rope_base=2e4)), "rotary_emb")

    late = decoders.decoder(family)
    rotary = late.model.rotary_emb
    rotary.forward = lambda x, position_ids: type(rotary).forward(rotary, x, position_ids + 1)
    assert_located(irtest.diff(right, late), "rotary_emb")

    monkeypatch.setattr(sys.modules[type(late).__module__], "rotate_half", neighbours_rotated)
    assert_located(irtest.diff(right, decoders.decoder(family)), "layers.0.self_attn")


def test_a_wrong_softcap_is_located():
    wrong = decoders.decoder("gemma2", attn_logit_softcapping=30.0)
    assert_located(irtest.diff(decoders.decoder("gemma2"), wrong), "self_attn/tanh")


@pytest.mark.parametrize("window", [128, 4096])
@pytest.mark.parametrize("family", ["mistral", "gemma2", "phi3", "mixtral"])
def test_a_window_that_is_one_too_wide_is_located(family, window):
    sides = (decoders.decoder(family, sliding_window=size) for size in (window, window + 1))
    assert_located(irtest.diff(*sides), "masking_utils")


def test_whisper_s_decoder_is_what_optimisers_make_of_it(tmp_path):
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    path = decoders.export_whisper(model.eval(), tmp_path / "decoder.onnx")
    irtest.assert_equivalent(model, path)
    assert_optimisers_keep_it(path, tmp_path)


@pytest.fixture(scope="module")
def smollm():
    name = "HuggingFaceTB/SmolLM2-135M"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    if not (path := cache.folder() / "smollm2.onnx").exists():
        with cache.writing(path) as draft:
            decoders.export(model, draft, optimize=False, external_data=False)
    return model, path


def test_smollm2_against_its_fused_form(smollm, tmp_path):
    model, path = smollm
    write_fused(model, fused := tmp_path / "fused.onnx")
    report = irtest.diff(path, fused)
    assert_confirmed(report, path, fused)
    assert report.accept == "--range attention_mask=1:1 --dim batch=1"
    within_tables = {"batch": 1, "past+seq": (1, model.config.max_position_embeddings)}
    irtest.assert_equivalent(path, fused, dims=within_tables, **UNPADDED)

    faults = [{"base": 1e4}, {"rotary_interleaved": 1}, {"offset": 1}, {"softcap": 50.0}]
    for fault in (*faults, {"local_window_size": 128}, {"local_window_size": 4096}):
        write_fused(model, fused, {27: fault})
        report = irtest.diff(path, fused, **({} if fault in faults else ONE_UNPADDED_ROW))
        assert_located(report, "layers.27.self_attn")
        assert_confirmed(report, path, fused)
        assert len(str(report).splitlines()) <= 50
