"""transformers models are taken as they are: caches, keyword inputs and output classes."""

import copy
import subprocess
import sys

import pytest
import torch

import irtest
from tests.frontends.torch.support import arrays, assert_same

transformers = pytest.importorskip("transformers")
from tests.frontends.torch import decoders  # noqa: E402

pytestmark = pytest.mark.slow
PAST = decoders.cache_names("past_key_values", 2)
PRESENT = decoders.cache_names("present", 2)
SIZES = ((2, 3, 5), (1, 1, 0), (1, 6, 0), (3, 1, 9))


def names(module):
    return [param.name for param in module.main.params], list(module.main.outputs)


def assert_runs_like(module, model, crops=False):
    compiled, wrapper = irtest.compile(module), decoders.WithFlatCache(model, crops)
    for sizes in SIZES:
        inputs = decoders.feed(model, *sizes)
        expected = wrapper(*decoders.flat_arguments(inputs))
        assert_same(compiled(**decoders.as_arrays(inputs)), arrays(expected))


@pytest.mark.parametrize(
    ("family", "attention"),
    [("llama", "sdpa"), ("gemma2", "eager"), ("phi3", "eager"), ("mixtral", "sdpa")],
)
def test_a_causal_model_needs_no_examples(family, attention):
    model = decoders.decoder(
        family, attention, **{"sliding_window": 4} if family != "llama" else {}
    )
    module = irtest.load(model, opaque=False)
    inputs = ["input_ids", "attention_mask", "position_ids", *PAST]
    assert names(module) == (inputs, ["logits", *PRESENT])
    assert not module.notes
    assert_runs_like(module, model)


@pytest.mark.parametrize("kind", ["empty", "sliding", "tuples"])
def test_a_cache_among_the_examples_is_flat_inputs_and_left_as_it_was(kind):
    model = decoders.decoder("mistral", sliding_window=4)
    cache = transformers.DynamicCache(config=model.config if kind == "sliding" else None)
    length = 0 if kind == "empty" else 6
    if length:
        model(torch.ones(1, length, dtype=torch.long), past_key_values=cache)
    past = tuple((x.keys, x.values) for x in cache.layers) if kind == "tuples" else cache
    inputs = {name: x for name, x in decoders.feed(model, 1, 1, length).items() if name not in PAST}
    held = [layer.keys for layer in cache.layers]
    module = irtest.load(model, {**inputs, "past_key_values": past}, opaque=False)
    assert names(module) == ([*inputs, *PAST], ["logits", *PRESENT])
    assert cache.get_seq_length() == length
    assert all(layer.keys is keys for layer, keys in zip(cache.layers, held, strict=True))
    assert_runs_like(module, model, crops=kind == "sliding")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model = decoders.decoder("mistral", num_hidden_layers=1, sliding_window=16)
    return model, decoders.export(model, tmp_path_factory.mktemp("llm") / "m.onnx", positions=False)


def test_the_other_side_decides_the_inputs(exported):
    model, path = exported
    for report in (irtest.diff(model, path), irtest.diff(path, model)):
        assert report.verdict == "equivalent", report
        assert "at these sizes" not in report.reason


def test_a_wrong_window_is_found_past_it(exported):
    wider = decoders.decoder("mistral", num_hidden_layers=1, sliding_window=17)
    assert irtest.diff(wider, exported[1]).verdict == "different"


def test_a_wrapper_with_flat_tensors_is_traced_once(exported):
    model, path = exported
    inputs = {name: x for name, x in decoders.feed(model).items() if name != "position_ids"}
    examples = decoders.flat_arguments(inputs)
    report = irtest.diff(decoders.WithFlatCache(model), path, example_inputs=examples)
    assert (report.verdict, report.notes) == ("equivalent", []), report


def test_a_cache_is_cut_to_the_window_if_the_other_side_does_so():
    model = decoders.decoder("mistral", num_hidden_layers=1, sliding_window=8)
    inputs = {name: x for name, x in decoders.feed(model, past=0).items() if name not in PAST}
    cache = transformers.DynamicCache(config=model.config)
    cropping = irtest.load(model, {**inputs, "past_key_values": cache})
    assert irtest.diff(model, cropping).verdict == "equivalent"


@pytest.mark.parametrize("first", [True, False])
def test_whisper_takes_the_inputs_of_its_exported_decoder(first):
    model = decoders.whisper(decoder_layers=1)
    inputs = decoders.whisper_feed(model, first)
    ids, states, *past = inputs.values()
    own = transformers.DynamicCache([past[:2]])
    audio = transformers.DynamicCache(None if first else [past[2:]])
    examples = {
        "input_ids": ids,
        "encoder_hidden_states": states,
        "past_key_values": transformers.EncoderDecoderCache(own, audio),
    }
    module = irtest.load(model, examples, opaque=False)
    parts = ("decoder.", "encoder.")[: 1 + first]
    assert names(module) == (list(inputs), ["logits", *decoders.cache_names("present", 1, parts)])
    for sizes in SIZES:
        ids, states, *past = fed = decoders.whisper_feed(model, first, *sizes).values()
        expected = decoders.WhisperStep(model, first)(ids, states, past)
        assert_same(irtest.compile(module)(*arrays(list(fed))), arrays(expected))
    assert irtest.diff(model, module).verdict == "equivalent"


def test_two_whole_models_are_compared_in_their_encoders_too():
    model = decoders.whisper(decoder_layers=1)
    spoiled = copy.deepcopy(model)
    spoiled.model.encoder.conv1.bias.data += 0.5
    assert irtest.diff(model, spoiled).verdict == "different"


def test_an_encoder_needs_no_examples():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 20, "num_attention_heads": 2}
    config = transformers.BertConfig(num_hidden_layers=1, **sizes)
    model = transformers.BertModel(config).eval()
    module = irtest.load(model, opaque=False)
    inputs = ["input_ids", "attention_mask", "token_type_ids"]
    assert names(module) == (inputs, ["last_hidden_state", "pooler_output"])
    given = [torch.tensor([row]) for row in ([3, 4, 5, 6], [1, 1, 1, 0], [0, 0, 1, 1])]
    assert_same(irtest.compile(module)(*arrays(given)), arrays(model(*given)))


def test_a_cache_of_another_kind_is_refused_by_name():
    model = decoders.decoder("llama")
    cache = transformers.StaticCache(model.config, max_cache_len=8)
    with pytest.raises(irtest.Error, match="has a StaticLayer"):
        irtest.load(model, {"input_ids": torch.ones(1, 2).long(), "past_key_values": cache})


def test_other_models_do_not_import_transformers():
    code = (
        "import sys, torch, irtest; m = torch.nn.ReLU();"
        "irtest.diff(m, m, example_inputs=(torch.ones(2),));"
        "sys.exit('transformers' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
