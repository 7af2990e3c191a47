import numpy as np
import pytest

import irtest
from irtest.ir import Call, CannotRun
from tests.frontends.tensorflow.support import (
    agrees,
    assert_same,
    floats,
    ints,
    raw,
    refusal,
    tf,
    trace,
)

allowed = pytest.importorskip("irtest.frontends.tensorflow.allowed")
opaque = pytest.importorskip("irtest.frontends.tensorflow.opaque")


def payloads(function, *arrays):
    values = (binding.value for binding in irtest.load(trace(function, arrays)).main.bindings)
    return [v.attrs["payload"] for v in values if isinstance(v, Call) and "payload" in v.attrs]


def test_ops_without_a_lowering_are_run_by_tensorflow():
    def unusual(x):
        spectrum = tf.signal.rfft(x)
        hashed = tf.strings.to_hash_bucket_fast(tf.as_string(x), 97)
        return tf.math.lgamma(x) + 1, tf.abs(spectrum * spectrum), tuple(tf.unique(x[0])), hashed

    agrees(unusual, floats(2, 8), opaque=True)


def test_all_unsupported_ops_are_listed_at_once():
    message = refusal(lambda x: tf.math.digamma(tf.math.lgamma(x, name="first")), floats(2))
    assert "Lgamma (it has no lowering) at first" in message
    assert "Digamma" in message and "opaque=True" in message


def test_a_payload_holds_the_attributes_and_not_the_name():
    x = floats(1, 2, 2, 4)
    first, renamed, other = payloads(
        lambda x: [tf.nn.lrn(x, 2, name="p"), tf.nn.lrn(x, 2, name="q"), tf.nn.lrn(x, 3)], x
    )
    assert first == renamed != other


def test_an_opaque_call_survives_the_text_form():
    x = floats(3)
    module = irtest.parse(str(irtest.load(trace(tf.math.lgamma, [x]))))
    assert_same(irtest.compile(module)(x), tf.math.lgamma(x))


def test_inputs_that_tensorflow_refuses_are_a_run_error():
    run = irtest.compile(irtest.load(trace(tf.math.invert_permutation, [ints([0, 1])])))
    with pytest.raises(irtest.ir.RunError, match="duplicated"):
        run(ints([1, 1]))


def test_a_missing_kernel_says_nothing_against_the_graph():
    x = floats(2, 2, dtype="float16")
    run = irtest.compile(irtest.load(trace(lambda x: raw.Cholesky(input=x), [x])))
    with pytest.raises(CannotRun):
        run(x)


def test_files_and_python_are_never_touched(tmp_path):
    target, calls = tmp_path / "written", []

    def impure(x):
        tf.io.write_file(str(target), "text")
        mapped = raw.ImmutableConst(dtype="float32", shape=[2], memory_region_name=str(target))
        return tf.numpy_function(calls.append, [x], "float32", stateful=False), mapped

    message = refusal(impure, floats(2), opaque=True)
    assert all(op in message for op in ("WriteFile", "ImmutableConst", "PyFuncStateless"))
    assert not target.exists() and not calls


def test_a_payload_written_by_hand_is_checked_again(tmp_path):
    target = tmp_path / "written"
    payload = tf.compat.v1.NodeDef(op="WriteFile").SerializeToString()
    with pytest.raises(CannotRun, match="will not run WriteFile"):
        opaque.run(payload, [np.array(str(target), object), np.array("text", object)], ())
    with pytest.raises(CannotRun, match="damaged"):
        opaque.run(b"\xff\xff", [], ())
    assert not target.exists()


def test_every_listed_op_exists_and_takes_no_function_or_resource():
    for op in allowed.WITHOUT_LOWERING:
        assert allowed.may_run(op), op
        definition = allowed.definition_of(op)
        assert not any("func" in attr.type for attr in definition.attr), op
        assert all(arg.type != tf.resource.as_datatype_enum for arg in definition.input_arg), op
