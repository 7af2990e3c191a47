"""A decoder with a cache gets its conventions and its serving cases, with no flags."""

import time

import numpy as np
import pytest

import irtest
from irtest.analysis.decoders import cache_slot
from tests.compare.support import WITNESS, answer

DECODER = """
@outputs("logits", "{new_keys}", "{new_values}")
def main(input_ids: i64[batch, seq], attention_mask: i64[batch, total],
         position_ids: i64[batch, seq], {caches}):
    table = sin(reshape(arange(0.0, 44.0, 1.0), [11, 4]))
    x = add(gather(table, input_ids), sin(unsqueeze(cast({positions}, dtype="float32"), [2])))
    new = unsqueeze(x, [1])
    keys = concat({keys}, new, axis=2)
    values = concat({values}, cos(new), axis=2)
    places = arange(0, reshape([past + seq], []), 1)
    own = slice(places, [past], [past + seq], [0], [1])
    distance = subtract(unsqueeze(own, [1]), places)
    causal = {causal}
    seen = logical_and(causal, unsqueeze(greater({mask}, 0), [1, 2]))
    scores = where(seen, matmul(new, transpose(keys, perm=[0, 1, 3, 2])), -10000.0)
    mixed = squeeze(matmul(softmax(scores), values), [1])
    return {logits}, keys, values
"""
LOGITS = "matmul(mixed, transpose(table, perm=[1, 0]))"


def decoder(keys="past_key_0", values="past_value_0", swapped=False, **changes):
    caches = [f"{name}: f32[batch, 1, past, 4]" for name in (keys, values)]
    parts = {
        "caches": ", ".join(reversed(caches) if swapped else caches),
        "new_keys": "present.0.key",
        "new_values": "present.0.value",
        "positions": "position_ids",
        "causal": "greater_equal(distance, 0)",
        "mask": "attention_mask",
        "logits": LOGITS,
    }
    return irtest.parse(DECODER.format(keys=keys, values=values, **parts | changes))


def failing(report):
    return {case.name: case.outcome for case in report.cases if case.outcome != "agrees"}


FROM_THE_MASK = "slice(cumsum(attention_mask, 1, exclusive=True), [past], [total], [1], [1])"


def test_positions_follow_from_the_mask():
    report = irtest.diff(decoder(), decoder(positions=FROM_THE_MASK))
    assert report.verdict == "equivalent"
    assert "position_ids follows from attention_mask, and is not negative" in report.assumed


def test_a_range_frees_the_positions():
    report = irtest.diff(
        decoder(), decoder(positions=FROM_THE_MASK), ranges={"position_ids": (0, 9)}
    )
    assert answer(report) == WITNESS


def test_a_b_that_is_right_only_without_padding():
    b = decoder(
        positions="expand(arange(reshape([past], []), reshape([total], []), 1), [batch, seq])"
    )
    report = irtest.diff(decoder(), b)
    assert "left padding" in report.reason
    assert failing(report) == {
        "left padding": "differs",
        "a decode step after left padding": "differs",
        "right padding": "differs at padding",
        "a padded batch": "differs",
    }
    mask, positions = (report.witness[name] for name in ("attention_mask", "position_ids"))
    assert np.array_equal(positions, (mask.cumsum(1) - mask)[:, -positions.shape[1] :])
    assert report.accept == "--range attention_mask=1:1"
    assert irtest.diff(decoder(), b, ranges={"attention_mask": (1, 1)}).verdict == "equivalent"
    assert irtest.diff(decoder(), b, inputs=report.witness).verdict == "different"


def test_an_empty_past_is_tried():
    b = decoder(logits=f"multiply({LOGITS}, cast([min(past, 1)], dtype='float32'))")
    report = irtest.diff(decoder(), b)
    assert (answer(report), report.witness["past_key_0"].shape[2]) == (WITNESS, 0)


@pytest.mark.parametrize("window", [128, 4096])
def test_a_past_beyond_the_window_is_tried(window):
    causal = f"logical_and(greater_equal(distance, 0), less(distance, {window}))"
    report = irtest.diff(decoder(), decoder(causal=causal))
    assert failing(report) == {f"a past beyond {window}": "differs"}
    assert "causal" in report.culprit.b
    assert report.accept == f"--dim past+seq=0:{window}"


@pytest.mark.slow
def test_the_flags_for_a_window_that_is_one_too_wide_keep_to_the_narrower():
    a, b = (
        decoder(causal=f"logical_and(greater_equal(distance, 0), less(distance, {window}))")
        for window in (128, 129)
    )
    assert irtest.diff(a, b).accept == "--dim past+seq=0:128"


@pytest.mark.slow
def test_a_cap_on_the_total_rules_out_later_positions():
    b = decoder(positions="minimum(position_ids, 100)")
    assert irtest.diff(decoder(), b, dims={"past+seq": (0, 101)}).verdict == "equivalent"
    assert answer(irtest.diff(decoder(), b, dims={"past+seq": (0, 102)})) == WITNESS


@pytest.mark.slow
def test_a_window_that_only_two_ranges_reach_together():
    b = decoder(causal="logical_and(greater_equal(distance, 0), less(distance, 240))")
    assert answer(irtest.diff(decoder(), b, dims={"past": (0, 200), "seq": (1, 50)})) == WITNESS


@pytest.mark.slow
@pytest.mark.parametrize("token", [0, 4, 6])
def test_no_flags_accept_a_fault_of_one_token(token):
    hit = f'cast(equal(input_ids, {token}), dtype="int64")'
    report = irtest.diff(decoder(), decoder(positions=f"add(position_ids, {hit})"))
    assert (report.verdict, report.accept) == ("different", None)


def test_a_fault_met_in_the_cache_is_also_told_in_the_logits():
    report = irtest.diff(decoder(), decoder(positions="multiply(position_ids, 2)"))
    assert report.gaps[0].output == "logits"


def test_a_decoder_is_known_by_its_graph_too():
    sides = (decoder("k", "v", positions=x) for x in ("position_ids", FROM_THE_MASK))
    assert irtest.diff(*sides).verdict == "equivalent"


def test_caches_are_matched_across_namings_and_orders():
    b = decoder("past_key_values_0_0", "past_key_values_0_1", True, new_keys="present_key_0")
    assert irtest.diff(decoder(), b).evidence == "structural"


@pytest.mark.parametrize(
    ("name", "slot"),
    [
        ("past_key_values.12.value", (12, True, False)),
        ("present.3.encoder.key", (3, False, True)),
        ("past_value_cross_1", (1, True, True)),
        ("past_key_values_key_cache_2", (2, False, False)),
        ("past_key_values_5", (2, True, False)),
        ("k_cache_7", (7, False, False)),
        ("new_value_1", (1, True, False)),
        ("new_tokens_1", None),
        ("cache_position", None),
        ("key_1", None),
    ],
)
def test_the_usual_names_of_a_cache(name, slot):
    assert cache_slot(name) == slot


def test_under_a_tolerance_logits_get_divergence_and_caches_no_top_class():
    b = decoder(logits=f"multiply({LOGITS}, 1.01)")
    logits, *caches = irtest.diff(decoder(), b, min_cosine=0.99).lossy.outputs
    assert logits.top1 == 1 and 0 < logits.kl < 1e-3
    assert [(x.top1, x.kl) for x in caches] == [(None, None)] * 2


def test_many_cache_outputs_share_a_row():
    names = [f"present.{at}.{kind}" for at in range(30) for kind in ("key", "value")]

    def model(scale):
        results = ", ".join(f"multiply(x, {scale + at})" for at in range(len(names)))
        return irtest.parse(f"@outputs{tuple(names)}\ndef main(x: f32[4]):\n    return {results}")

    text = str(irtest.diff(model(1.0), model(1.001), min_cosine=0.99))
    assert "output cache (worst of 60)" in text
    assert len(text.splitlines()) < 30


def test_a_timeout_ends_with_what_is_known():
    run = irtest.compile(a := decoder())

    def slow(*arrays):
        time.sleep(0.1)
        return run(*arrays)

    report = irtest.diff(a, slow, timeout=0.5)
    assert (report.verdict, report.exit_code) == ("inconclusive", 3)
    assert "the time ran out after 0.5 s" in report.reason
    assert report.coverage.valid_trials < 7


def test_a_timeout_holds_before_any_trial_too():
    report = irtest.diff(decoder(), decoder(positions=FROM_THE_MASK), timeout=1e-9)
    assert (report.verdict, "--timeout" in report.reason) == ("inconclusive", True)


def test_a_witness_outlasts_the_timeout():
    run = irtest.compile(a := decoder())

    def slow_and_wrong(*arrays):
        time.sleep(0.4)
        return tuple(x + 1 for x in run(*arrays))

    assert irtest.diff(a, slow_and_wrong, timeout=1.0).verdict == "different"


def test_a_mask_that_is_labelled_like_the_new_tokens_still_gets_a_past():
    def exported(**changes):
        proto = irtest.to_onnx(decoder(**changes))
        (mask,) = (item for item in proto.graph.input if item.name == "attention_mask")
        mask.type.tensor_type.shape.dim[1].dim_param = "seq"
        return proto

    wrong = exported(causal="greater_equal(distance, [min(past, seq - 1)])")
    assert "a chunk after a past" in failing(irtest.diff(exported(), wrong))
