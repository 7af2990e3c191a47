"""Whole models as ONNX."""

import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import given

import irtest
from irtest.codegen import save_onnx
from irtest.codegen.onnx import saving
from irtest.ir import Builder, Constant, RunError, dims, symbol, tensor
from tests.codegen.support import (
    CONTROL,
    DTYPES,
    accepted_inputs,
    assert_close,
    assert_same_bits,
    checked_export,
    corpus_inputs,
    each_graph,
    each_pipeline,
    evaluate,
    op_types,
    random_bits,
    returning,
    run_onnx,
    transformed,
)
from tests.ir.strategies import seeded
from tests.random_graphs import recipes


@each_graph
@each_pipeline
def test_the_corpus_agrees_with_its_export_in_onnxruntime(path, passes):
    original, module = onnx.parser.parse_model(path.read_text()), transformed(path, passes)
    exported, arguments = checked_export(module), corpus_inputs(path, module)
    for side in ("input", "output"):
        names = ([info.name for info in getattr(m.graph, side)] for m in (original, exported))
        assert next(names) == next(names)
    try:
        evaluate(module, arguments)
    except RunError:
        assert path.stem == "b", "only a faulty graph may refuse its witness"
    else:
        assert_close(run_onnx(exported, arguments), run_onnx(original, arguments))


@pytest.mark.parametrize("trips", [-1, 0, 1, 9])
def test_calls_branches_loops_and_tuples(trips):
    module = irtest.parse(CONTROL)
    arguments = [np.arange(6, dtype=np.float32).reshape(2, 3), np.array(trips)]
    assert_close(run_onnx(checked_export(module), arguments), evaluate(module, arguments))


@seeded(60)
@given(recipes)
def test_random_graphs_are_valid_and_read_back_with_their_values(recipe):
    module = recipe.build()
    arguments, back = accepted_inputs(module), irtest.load(checked_export(module), opaque=False)
    assert_close(evaluate(back, arguments), evaluate(module, arguments), tolerance=2e-3)


def test_a_body_may_give_outer_values_constants_and_one_value_twice():
    b = Builder()
    x, flag = b.param("x", tensor("float32", [2])), b.param("flag", tensor("bool", [1]))

    def twice():
        return (y := b.op.exp(x)), y

    pair = b.if_(flag, twice, lambda: (x, np.ones(2, np.float32)))
    b.function(
        b.loop(np.array([2], np.int32), flag, [pair], lambda trip, state: (flag, state, trip))
    )
    for taken in (True, False):
        arguments = [np.array([1, 2], np.float32), np.array([taken])]
        expected = evaluate(b.module(), arguments)
        assert_close(run_onnx(checked_export(b.module()), arguments), expected)


@pytest.mark.parametrize("sizes", [(1, 5), (7, 1), (4, 4)])
def test_shape_expressions_are_computed_from_the_inputs(sizes):
    b, n, m = Builder(), symbol("n"), symbol("m")
    b.param("x", tensor("float32", [n, m]))
    functions = [function(n - 6, m) for function in (dims.floordiv, dims.minimum, dims.maximum)]
    b.function([2 * n * m - n + 1, 3, dims.broadcast(n, m), *functions])
    x = np.zeros(sizes, np.float32)
    assert_close(run_onnx(checked_export(b.module()), [x]), evaluate(b.module(), [x]))


def test_names_of_inputs_outputs_dims_and_values_are_kept():
    text = """
    <ir_version: 8, opset_import: ["" : 13]>
    main (float[batch, 2] "in:0") => (float[batch, 2] "out 1", float[batch] total)
    <float[2, 2] "fc.weight" = {1, 2, 3, 4}, float[2] bias = {1, 2}> {
        "/fc/Gemm" = Gemm<transB = 1>("in:0", "fc.weight", bias)
        "out 1" = Relu("/fc/Gemm")
        total = ReduceMax<axes = [1], keepdims = 0>("out 1")
    }"""
    original = onnx.parser.parse_model(text)
    graph = checked_export(original).graph
    assert (graph.input, graph.output) == (original.graph.input, original.graph.output)
    assert {"fc.weight", "bias"} <= {tensor.name for tensor in graph.initializer}
    assert [node.op_type for node in graph.node if node.output == ["/fc/Gemm"]] == ["Add"]


def test_outputs_that_are_inputs_constants_or_repeats():
    b = Builder()
    x = b.param("x", tensor("float32", [2]))
    y = b.op.relu(x, name="again")
    b.function((x, x, y, y, np.float32(3)), outputs=["x", "copy", "y", "again", "three"])
    exported, value = checked_export(b.module()), np.array([-1, 1], np.float32)
    assert [info.name for info in exported.graph.output] == ["x", "copy", "y", "again", "three"]
    assert_same_bits(run_onnx(exported, [value]), evaluate(b.module(), [value]))


LAYERS = """
<ir_version: 8, opset_import: ["" : 17]>
main (float[n, 2, 3] x) => (float[n, 2, 3] y)
<float[2, 2, 1] w = {1, 2, 3, 4}, float[2] c = {1, 2}, float[3] s = {3, 1, 2},
 float low = {0}, float high = {6}> {
    conv = Conv(x, w, c)
    normal = BatchNormalization(conv, c, c, c, c)
    up = ConvTranspose(normal, w, c)
    clipped = Clip(up, low, high)
    each = InstanceNormalization(clipped, c, c)
    layer = LayerNormalization(each, s, s)
    y = Relu(layer)
}"""


@each_pipeline
def test_layers_come_back_as_the_ops_that_people_use(passes):
    original = onnx.parser.parse_model(LAYERS)
    exported = checked_export(transformed(original, passes))
    assert op_types(exported) == op_types(original)
    assert [node.output for node in exported.graph.node] == [n.output for n in original.graph.node]
    x = np.random.default_rng(0).standard_normal((4, 2, 3), np.float32)
    assert_close(run_onnx(exported, [x]), run_onnx(original, [x]))


@pytest.mark.parametrize("layer", ["conv(x, f32[2, 2, 1](3))", "layer_norm(x, epsilon=0.5)"])
def test_a_bias_of_one_number_is_spread_out(layer):
    module = irtest.parse(f"def main(x: f32[1, 2, 2]):\n return add(4.0, {layer})")
    exported, x = checked_export(module), np.array([[[1, 2], [3, 5]]], np.float32)
    assert "Add" not in op_types(exported)
    assert_close(run_onnx(exported, [x]), evaluate(module, [x]))


def test_a_size_is_computed_once_where_both_uses_can_see_it():
    text = """
def main(x: f32[n, 2], flag: bool):
    if flag:
        y = reshape(x, [2 * n])
    else:
        y = negative(reshape(x, [2 * n]))
    return y, reshape(x, [2 * n]), reshape(relu(x), [2 * n])
"""
    assert op_types(checked_export(irtest.parse(text))).count("Shape") == 1


@pytest.mark.parametrize(
    "ending",
    [
        "return add(y, f32([1, 2]))",
        "return add(y, f32([[[[1], [2]]]]))",
        "return add(y, f32([[1], [2]])), y",
        "return multiply(y, f32([[1], [2]]))",
    ],
    ids=["per position", "of higher rank", "result used twice", "a scale"],
)
def test_what_is_not_a_bias_stays_outside_the_convolution(ending):
    module = irtest.parse(f"def main(x: f32[1, 2, 2]):\n y = conv(x, f32[2, 2, 1](3))\n {ending}")
    exported, x = checked_export(module), np.ones((1, 2, 2), np.float32)
    assert len(exported.graph.node[0].input) == 2
    assert_close(run_onnx(exported, [x]), evaluate(module, [x]))


@pytest.mark.parametrize(
    ("expression", "opset", "ir_version"),
    [
        ("relu(x)", 13, 7),
        ("layer_norm(x, epsilon=0.5)", 17, 8),
        ("gelu(reduce_max(x, [0]))", 20, 9),
    ],
)
def test_the_opset_is_the_lowest_that_will_do(expression, opset, ir_version):
    model = checked_export(irtest.parse(f"def main(x: f32[2, 3]):\n return {expression}"))
    assert (model.opset_import[0].version, model.ir_version) == (opset, ir_version)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [3, 2049])
@pytest.mark.parametrize("external_data", [False, True])
def test_constants_of_every_dtype_keep_their_bits(dtype, size, external_data, tmp_path):
    data = random_bits(dtype, size)
    save_onnx(returning(data), tmp_path / "m.onnx", external_data=external_data)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    (stored,) = onnx.load(tmp_path / "m.onnx").graph.initializer
    assert_same_bits([onnx.numpy_helper.to_array(stored)], [data])


def with_weights(count, size):
    b = Builder()
    x = b.param("x", tensor("float32", [size]))
    for at in range(count):
        x = b.op.add(x, Constant(np.full(size, at, np.float32), f"w{at}"))
    b.function(x)
    return b.module()


def test_weights_past_the_limit_are_streamed_to_a_file_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_MESSAGE_BYTES", 1 << 20)
    module, path = with_weights(4, 1 << 20), tmp_path / "big.onnx"
    tracemalloc.start()
    save_onnx(module, path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    assert path.stat().st_size < 2000
    x = np.ones(1 << 20, np.float32)
    assert (run_onnx(str(path), [x])[0] == 7).all()
    assert (irtest.compile(module, "onnxruntime")(x)[0] == 7).all()
    with pytest.raises(irtest.Error, match="need external data"):
        save_onnx(module, path, external_data=False)


def test_a_model_can_be_saved_over_the_files_that_it_is_mapped_from(tmp_path):
    path = tmp_path / "m.onnx"
    save_onnx(with_weights(3, 4096), path, external_data=True)
    save_onnx(path, path, external_data=True)
    assert (irtest.compile(path)(np.zeros(4096, np.float32))[0] == 3).all()


@pytest.mark.parametrize("suffix", [".onnx", ".onnxtxt", ".json", ".txtpb", ""])
@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "bool", "int8"])
def test_the_extension_picks_the_format(suffix, dtype, tmp_path):
    data = (np.arange(2000) / 7).astype(dtype)
    save_onnx(returning(data), path := tmp_path / f"m{suffix}")
    assert path.read_bytes().startswith(b"\x08") == (suffix in (".onnx", ""))
    assert_same_bits(irtest.compile(path)(), [data])


def test_text_that_would_not_read_back_is_not_written(tmp_path):
    with pytest.raises(irtest.Error, match=r"text syntax cannot hold .* write m\.onnx"):
        save_onnx(returning(random_bits("complex64", 3)), tmp_path / "m.onnxtxt")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_three_gigabytes(tmp_path):
    b, rows = Builder(), 3 << 16
    at = b.param("at", tensor("int64"))
    tables = [np.zeros((rows, 1024), np.float32) for _ in range(4)]
    for number, table in enumerate(tables):
        table[-1] = number
    b.function(tuple(b.op.gather(table, at) for table in tables))
    save_onnx(b.module(), path := tmp_path / "big.onnx")
    onnx.checker.check_model(path, full_check=True)
    for model, runtime in ((path, "numpy"), (path, "onnxruntime"), (b.module(), "onnxruntime")):
        assert [row[0] for row in irtest.compile(model, runtime)(-1)] == [0, 1, 2, 3]
    path.with_name("big.onnx.data").unlink()


def test_export_is_deterministic():
    first, second = (irtest.to_onnx(irtest.parse(CONTROL)) for _ in range(2))
    assert first.SerializeToString() == second.SerializeToString()


def test_a_folder_that_does_not_exist_is_an_error(tmp_path):
    with pytest.raises(irtest.Error, match="cannot write"):
        save_onnx(with_weights(1, 2), tmp_path / "missing" / "m.onnx")
