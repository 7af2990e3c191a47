"""A convention rules inputs out, so only an input whose role is plain gets one."""

import pytest

import irtest
from irtest.analysis.decoders import find_decoder

STEP = """
def main({tokens}: f32[b, s, 4], past_key_0: f32[b, past, 4], {others}):
    keys = concat(past_key_0, {tokens}, axis=1)
    return softmax(keys), {present}
"""
POSITIONS = "position_ids: i64[b, s]"
CUT = "slice(keys, [-16], [9223372036854775807], [1], [1])"


def found_in(text):
    function = irtest.parse(text).main
    if (decoder := find_decoder(function, function.params)) is None:
        return None
    places = (*decoder.pasts, decoder.mask, *decoder.positions)
    return [function.params[at].name for at in places if at is not None]


def bound(others, tokens="inputs_embeds", present="keys"):
    """The inputs besides the first past that keep to a convention."""
    return found_in(STEP.format(tokens=tokens, others=others, present=present))[1:]


def test_the_usual_inputs_are_bound():
    assert bound(f"attention_mask: i64[b, t], {POSITIONS}") == ["attention_mask", "position_ids"]
    assert bound(f"token_type_ids: i64[b, s], {POSITIONS}") == ["position_ids"]


@pytest.mark.parametrize(
    "padding",
    ["attention_mask: f32[b, 1, s, t]", "mask: f32[b, t]", "keep: i64[b, t]", "lengths: i32[b]"],
)
def test_positions_are_free_where_padding_is_told_in_another_way(padding):
    assert bound(f"{padding}, {POSITIONS}, cache_position: i64[s]") == ["cache_position"]


@pytest.mark.parametrize(
    "positions", ["position_ids: i64[3, b, s]", f"{POSITIONS}, block_position_ids: i64[b, s]"]
)
def test_several_sets_of_positions_are_free(positions):
    assert bound(positions) == []


def test_a_cache_that_is_cut_to_a_window_does_not_count_positions():
    assert bound(POSITIONS, present=CUT) == []


def test_a_layer_with_a_window_has_a_length_of_its_own():
    present = f"{CUT}, concat(past_key_1, inputs_embeds, axis=1)"
    text = STEP.format(tokens="inputs_embeds", others="past_key_1: f32[b, n, 4]", present=present)
    assert found_in(text) == ["past_key_1"]


def test_a_cache_that_is_only_read_has_a_length_of_its_own():
    assert bound("memory_k_cache: f32[b, frames, 4]") == []


def test_the_mask_of_another_input_is_not_the_decoders():
    assert bound("attention_mask: i64[b, n], encoder_hidden_states: f32[b, n, 4]") == []
    assert bound("attention_mask: i64[b, n]", tokens="decoder_inputs_embeds") == []
    assert bound("image_mask: i64[b, n], attention_mask: i64[b, t]") == ["attention_mask"]


def test_a_buffer_that_is_written_into_is_no_past():
    text = """
def main(inputs_embeds: f32[b, s, 4], key_cache: f32[b, n, 4], slots: i64[b, s, 4]):
    return scatter_elements(key_cache, slots, inputs_embeds, axis=1)
"""
    assert found_in(text) is None


def test_a_time_series_is_no_decoder():
    text = """
def main(past_values: f32[b, context, 4], future_time_features: f32[b, horizon, 4]):
    return add(reduce_sum(past_values, [1], keepdims=True), future_time_features)
"""
    assert found_in(text) is None
