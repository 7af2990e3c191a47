"""Tiny random transformers decoders, and their exports with a cache, made as a user would."""

import numpy as np
import torch
import transformers

from benchmarks.models.decoders import (  # noqa: F401
    WithFlatCache,
    cache_names,
    export,
    feed,
    flat_arguments,
    save_export,
)

_COMMON = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    # The default of 0.02 leaves attention all but uniform, which hides faults in it.
    "initializer_range": 0.2,
}
FAMILIES = {
    "llama": {},
    "mistral": {"sliding_window": 128},
    "gemma2": {"head_dim": 8, "query_pre_attn_scalar": 8, "sliding_window": 128},
    "phi3": {"original_max_position_embeddings": 8192},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
}


def decoder(family, attention="eager", rope_base=10_000.0, **overrides):
    """`overrides` go to the config, as `sliding_window` or `attn_logit_softcapping`.

    The weights are the same for each set of shapes. SDPA has no softcap, so it gets none.
    """
    settings = {**_COMMON, **FAMILIES[family], **overrides}
    if family == "gemma2" and attention == "sdpa":
        settings.setdefault("attn_logit_softcapping", None)
    rope = {"rope_type": "default", "rope_theta": rope_base}
    config = transformers.AutoConfig.for_model(family, **{"rope_parameters": rope, **settings})
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return model.eval()


def whisper(attention="eager", **overrides):
    """A whole Whisper. Its decoder is `.model.decoder`."""
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    layers = {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 24}
    widths = {"vocab_size": 96, "d_model": 16, "decoder_ffn_dim": 24, "num_mel_bins": 8}
    tokens = {f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")}
    settings = {**heads, **layers, **widths, **tokens, "max_source_positions": 10, "init_std": 0.2}
    config = transformers.WhisperConfig(**{**settings, **overrides}, attn_implementation=attention)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return transformers.WhisperForConditionalGeneration(config).eval()


def as_arrays(inputs):
    return {name: np.asarray(tensor) for name, tensor in inputs.items()}


class WhisperStep(torch.nn.Module):
    """The first step computes the keys and values of the audio, and later steps take them."""

    def __init__(self, model, first):
        super().__init__()
        self.model, self.first, self.training = model, first, False

    def forward(self, input_ids, encoder_hidden_states, past_key_values):
        each = 2 if self.first else 4
        layers = [past_key_values[at : at + each] for at in range(0, len(past_key_values), each)]
        own = transformers.DynamicCache([layer[:2] for layer in layers])
        audio = transformers.DynamicCache(None if self.first else [layer[2:] for layer in layers])
        logits = self.model(
            decoder_input_ids=input_ids,
            encoder_outputs=(encoder_hidden_states,),
            past_key_values=transformers.EncoderDecoderCache(own, audio),
        ).logits
        kept = zip(own.layers, audio.layers, strict=True) if self.first else zip(own.layers)
        return logits, *(x for pair in kept for layer in pair for x in (layer.keys, layer.values))


def whisper_feed(model, first=False, batch=2, new=3, past=5, frames=7):
    config, generator = model.config, torch.Generator().manual_seed(0)
    heads = config.decoder_attention_heads
    parts = ("decoder.",) if first else ("decoder.", "encoder.")
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (batch, new), generator=generator),
        "encoder_hidden_states": torch.randn(batch, frames, config.d_model, generator=generator),
    }
    for name in cache_names("past_key_values", config.decoder_layers, parts):
        shape = (batch, heads, past if "decoder" in name else frames, config.d_model // heads)
        inputs[name] = torch.randn(shape, generator=generator)
    return inputs


def export_whisper(model, path, first=False, **options):
    """Write the decoder of a whole Whisper, with its cache."""
    inputs = whisper_feed(model, first)
    ids, states, *past = inputs.values()
    lengths = ["past" if "decoder" in name else "frames" for name in list(inputs)[2:]]
    caches = [{0: "batch", 2: length} for length in lengths]
    shapes = ({0: "batch", 1: "seq"}, {0: "batch", 1: "frames"}, caches)
    parts = ("decoder.", "encoder.") if first else ("decoder.",)
    outputs = ["logits", *cache_names("present", model.config.decoder_layers, parts)]
    step = WhisperStep(model, first)
    return save_export(step, (ids, states, past), shapes, inputs, outputs, path, options)
