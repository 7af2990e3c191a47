"""Names from a model stay text in every target."""

import ast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irtest
from irtest.codegen.source import quote
from irtest.ir import Builder, Constant, symbol, tensor
from tests.codegen.support import checked_export, execute, run_onnx

NAMES = [
    *("lambda", "None", "np", "ops", "b", "build", "main", "array", "control", "self", "stored"),
    *("min", "float", "symbol", "Constant", "__builtins__", "__file__", "__metadata__", "_", "0"),
    *('"', "'", '"""', "\\", "a\nb", "a\rb", "a\u2028b", "\0", "{x}", "# -*- coding: utf-7 -*-"),
    *("größe", "权重", "\ufb01", '"); raise SystemExit("', "x" * 300),
]


def named_everywhere(*names):
    """Gives (x + 1) once for each name, as a column; the first name also stands everywhere else."""
    name, b = names[0], Builder()
    b.function(
        b.op.relu(b.param(name, tensor("float32", [symbol(name)]))), f"{name}_", public=False
    )
    x = b.param(name, tensor("float32", [symbol(name)]))
    for each in names:
        with b.source(each, name):
            x = b.op.add(
                x, b.op.reduce_max(Constant(np.ones(99, np.float32), each), [0]), name=each
            )
    x = b.call_function(f"{name}_", x, name=name)
    loop = b.loop(1, True, [x], lambda trip, state: (True, state), name, [name, name])
    b.function(b.op.reshape(b.item(loop, 0), [name, 1]), outputs=[f"{name}!"])
    return b.module([name])


def assert_names_are_harmless(names, weights=None):
    module, x = named_everywhere(*names), np.zeros(2, np.float32)
    expected = [[len(names)]] * 2
    running, building = (irtest.emit(module, target, weights) for target in ["numpy", "builder"])
    assert running.isascii() and building.isascii()
    assert execute(irtest.emit(module, "numpy", weights))["main"](x).tolist() == expected
    assert str(execute(irtest.emit(module, "builder", weights))["build"]()) == str(module)
    assert irtest.compile(module)(**{names[0]: x})[0].tolist() == expected
    return module, x, expected


@pytest.mark.parametrize("name", NAMES, ids=lambda name: ascii(name)[:20])
def test_an_awkward_name(name, tmp_path):
    assert_names_are_harmless([name], tmp_path / "w \"1'\n.safetensors")
    module, x, expected = assert_names_are_harmless([name])
    if "\0" not in name:
        assert run_onnx(checked_export(module), [x])[0].tolist() == expected


def test_names_that_collide_once_cleaned():
    assert_names_are_harmless(["a.b", "a/b", "a_b", "a_b_1", "a b", "fi", "\ufb01", "_a_b"])


@settings(max_examples=200, derandomize=True, database=None)
@given(st.text(st.sampled_from("'\"\\b\n\ud800é")) | st.binary(max_size=4))
def test_a_quoted_text_reads_back(text):
    assert ast.literal_eval(quote(text)) == text
