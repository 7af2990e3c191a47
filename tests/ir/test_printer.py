import pickle
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from hypothesis import given

from irtest.ir import Builder, Constant, Module, parse, tensor, verify, walk
from irtest.ir.dtypes import to_numpy
from irtest.ir.op import registry
from irtest.ir.structure import structural_diff
from irtest.ir.text.printer import print_bindings, print_module
from tests.ir.strategies import DTYPES, constants, modules, seeded


def everything_named(module: Module):
    """All that structural equality leaves out, and a round trip must keep too."""
    found = [module.notes]
    for function in module.functions:
        found += [function.name, function.public, function.outputs]
        found += [(param.name, param.type, param.sources) for param in function.params]
        atoms = [function.result]
        for binding in walk.all_bindings(function.bindings):
            found.append((binding.var.sources, binding.var.type))
            atoms += walk.operands_of(binding.value)
            for body in walk.bodies_of(binding.value):
                found += [(param.name, param.sources) for param in body.params]
                atoms.append(body.result)
        found += [atom.name for atom in walk.flatten(atoms) if isinstance(atom, Constant)]
    return found


def assert_round_trips(module):
    text = str(module)
    back = parse(text)
    assert structural_diff(module, back).first_mismatch is None
    assert everything_named(back) == everything_named(module)
    assert str(back) == text


def returning(value):
    builder = Builder()
    builder.function(value)
    return builder.module()


@seeded(200)
@given(modules())
def test_print_then_parse_is_the_identity(module):
    verify(module)
    assert_round_trips(module)


@seeded(300)
@given(constants())
def test_a_constant_keeps_every_bit(constant):
    assert parse(str(returning(constant))).main.result == constant


@pytest.mark.parametrize("dtype", [d for d in DTYPES if to_numpy(d).itemsize == 1])
def test_every_value_of_a_one_byte_dtype_round_trips(dtype):
    values = np.arange(256, dtype=np.uint8).view(to_numpy(dtype))
    assert_round_trips(returning(tuple(values[at, ...] for at in range(256))))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_a_nan_keeps_its_payload(dtype):
    nan = np.frombuffer(b"\xff" * to_numpy(dtype).itemsize, to_numpy(dtype))
    assert_round_trips(returning((nan, nan.reshape(()))))


@pytest.mark.parametrize("op", registry().values(), ids=lambda op: op.name)
def test_every_op_round_trips(op):
    for sample in op.samples(np.random.default_rng(0)):
        builder = Builder()
        builder.function(builder.call(op, *sample.operands, **sample.attrs))
        verify(builder.module())
        assert_round_trips(builder.module())


@pytest.mark.parametrize(
    "call",
    [
        "reduce_sum(x, [1], keepdims=True)",
        "reshape(x, [2 * n, 2])",
        "reshape(x, [(n + 1) // 2, -1])",
        "reshape(x, shape(-1, 2))",
        "multiply(x, 0.1)",
        "multiply(h, 0.1)",
        "multiply(h, 65504.0)",
        "clip(x, -inf, -0.0)",
        "add(x, nan)",
        "add(x, f32([1.0, 1e-05, 3e+38, -nan]))",
        "where(True, f64(0.1), 2.0)",
        "gather(x, i32(0))",
        "gather(x, 0, axis=1)",
        "transpose(x, perm=[1, 0])",
        'cast(x, dtype="int8")',
    ],
)
def test_a_call_prints_as_it_would_be_written(call):
    module = parse(f"def main(x: f32[n, 4], h: f16):\n    y = {call}\n    return y")
    assert f" = {call}\n" in str(module)


def test_default_attributes_are_left_out():
    assert "softmax(x)" in str(parse("def main(x: f32[4]):\n    return softmax(x, axis=-1)"))


def test_names_that_are_not_identifiers_stay_text():
    builder = Builder()
    x = builder.param("input:0", tensor("float32", ["batch size"]))
    with builder.source("/layer.0/Relu"):
        y = builder.op.relu(x)
    builder.function(y, "a/b", outputs=["out\n"])
    assert str(builder.module()) == dedent(r"""
        irt_version(1)


        @named("a/b")
        @outputs("out\n")
        def a_b(input_0: f32["batch size"] @ "input:0") -> f32["batch size"]:
            relu_1: f32["batch size"] = relu(input_0) @ "/layer.0/Relu"
            return relu_1
    """).lstrip("\n")


def test_a_large_constant_is_written_once_and_can_be_elided():
    builder = Builder()
    weight = Constant(np.ones((8, 8), np.float32), "fc.weight")
    builder.function(builder.op.matmul(weight, weight))
    assert str(builder.module()).count("base64=") == 1
    elided = print_module(builder.module(), elide=True)
    assert elided.endswith('fc_weight = f32[8, 8](...) @ "fc.weight"\n')


def test_short_lines_use_source_names_and_no_types():
    module = parse("""
        def main(x: f32[n, 8] @ "input:0"):
            y = add(matmul(x, w), 0.5) @ "/fc/Gemm"
            return y
        w = f32[8, 8](1) @ "fc.weight"
    """)
    assert print_bindings(module.main.bindings) == [
        "/fc/Gemm~1 = matmul(input:0, <fc.weight: f32[8, 8]>)",
        "/fc/Gemm = add(/fc/Gemm~1, 0.5)",
    ]
    renamed = print_bindings(module.main.bindings, {module.main.params[0]: "image"})
    assert "matmul(image, " in renamed[0]


def test_short_lines_quote_a_name_that_would_upset_a_terminal():
    module = parse('def main(x: f32 @ "\\x1b[2J\\n"):\n    y = relu(x)\n    return y')
    assert print_bindings(module.main.bindings) == ['y = relu("\\x1b[2J\\n")']


def test_a_module_survives_pickling():
    module = parse((Path(__file__).parents[1] / "formats/version1/module.irt").read_text("utf-8"))
    assert str(pickle.loads(pickle.dumps(module))) == str(module)


@pytest.mark.slow
def test_a_function_of_100_000_bindings_round_trips():
    builder = Builder()
    value = builder.param("x", tensor("float32", ["n"]))
    for _ in range(100_000):
        value = builder.op.relu(value)
    builder.function(value)
    verify(builder.module())
    assert structural_diff(builder.module(), parse(str(builder.module()))).equal


@pytest.mark.parametrize(
    ("value", "digits"), [(float(np.float32(1e-5)), "1e-05"), (0.1 + 0.2, "0.30000000000000004")]
)
def test_reports_show_a_float32_attribute_by_its_own_digits(value, digits):
    module = parse(f"def main(x: f32[2]):\n return leaky_relu(x, alpha={value!r})")
    assert print_bindings(module.main.bindings)[0].endswith(f"alpha={digits})")
    assert repr(value) in str(module)
