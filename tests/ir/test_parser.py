import ast
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irtest.ir import Constant, Error, ParseError, Var, parse, verify
from irtest.ir.op import registry
from irtest.ir.structure import structural_equal
from irtest.ops.evaluator import Evaluator
from tests.ir.strategies import seeded

SAMPLE = (Path(__file__).parents[1] / "formats/version1/module.irt").read_text("utf-8")
EFFECT = 'opaque(x, home="onnx", label="Print", payload=b"", results=[], pure=False)'


def main_with(*lines):
    return "def main(x: f32[n, 4], c: bool):\n" + "".join(f"    {line}\n" for line in lines)


def run(module, *arguments):
    return Evaluator(module).run(module.main, arguments)


@pytest.mark.parametrize(
    ("short", "spelled_out"),
    [
        (["return exp(relu(x))"], ["a = relu(x)", "b = exp(a)", "return b"]),
        (["return add(x, 1)"], ["return add(x, f32(1.0))"]),
        (["return f32[2, 2](1)"], ["return f32([[1, 1], [1, 1]])"]),
        (["return cast(x, dtype=i8)"], ['return cast(x, dtype="int8")']),
        (["return (x, c)[-1]"], ["return (x, c)[1]"]),
        (["a, b = (x, c)", "return b"], ["t = (x, c)", "a = t[0]", "b = t[1]", "return b"]),
        (
            ["return relu(x) if c else x"],
            ["if c:", "    t = relu(x)", "    y = t", "else:", "    y = x", "return y"],
        ),
        (
            ["if c:", "    return x", "elif c:", "    return exp(x)", "else:", "    return x"],
            ["return x if c else exp(x) if c else x"],
        ),
        (
            ["with dataflow():", "    return relu(x)"],
            ["with dataflow():", "    y = relu(x)", "return y"],
        ),
    ],
)
def test_short_forms(short, spelled_out):
    assert structural_equal(parse(main_with(*short)), parse(main_with(*spelled_out)))


def test_assigning_a_name_to_a_name_is_a_trivial_binding():
    (binding,) = parse(main_with("y = x", "return y")).main.bindings
    assert isinstance(binding.value, Var)


def test_a_nested_call_takes_the_source_name_of_its_statement():
    module = parse(main_with("y = exp(relu(x))", "_t = exp(y)", "return _t"))
    assert [binding.var.sources for binding in module.main.bindings] == [("y",), ("y",), ()]


def test_a_function_may_be_defined_after_its_caller_and_hides_an_op():
    module = parse("def main(x: f32):\n return relu(x)\ndef relu(x: f32):\n return negative(x)")
    assert list(module.by_name) == ["relu", "main"]
    assert run(module, np.float32(2)) == -2


def test_a_long_chain_of_functions_does_not_recurse():
    text = "".join(f"def f{i}(x: f32):\n return f{i + 1}(x)\n" for i in range(1500))
    module = parse(f"{text}def f1500(x: f32):\n with dataflow():\n  return relu(x)")
    verify(module)
    assert module.functions[-1].name == "f0"


def test_the_state_of_a_loop_widens_when_its_types_are_left_out():
    text = main_with(
        "def grow(i, s):", "    return True, concat(s, s)", "return loop(grow, 2, c, x)[0]"
    )
    assert parse(text).main.result.type.shape == (None, 4)


def test_an_annotation_may_say_less_than_is_known():
    module = parse(main_with("y: f32[None, 4] = relu(x)", "return y"))
    assert module.main.result.type == module.main.params[0].type


def test_a_constant_at_the_top_level_is_shared_by_its_uses():
    p, q = parse(main_with("return w, w") + "w = [1, 2]").main.result.fields
    assert p is q
    assert p == Constant(np.array([1, 2]))


@pytest.mark.parametrize(
    ("lines", "position", "cause"),
    [
        (["return relo(x)"], (2, 12), "unknown op 'relo'; did you mean 'relu'"),
        (["return relu(y)"], (2, 17), "'y' is not defined"),
        (['y = relu(x) @ "größe"; z = q', "return y"], (2, 32), "'q' is not defined"),
        (["y = x", "y = x", "return y"], (3, 5), "'y' is defined twice"),
        (["y = relu(x)"], (2, 5), "must end with `return`"),
        (["return x", "return x"], (2, 5), "must be the last"),
        (["return relu(x"], (2, 16), "never closed"),
        (["return x + x"], (2, 12), "as in add(x, y)"),
        (["return matmul(x, f32[3, 3](0))"], (2, 12), "matmul(f32[n, 4], f32[3, 3])"),
        (["return softmax(x, dim=1)"], (2, 12), "no attribute 'dim'; it takes axis"),
        (["return softmax(x, axis=1.5)"], (2, 12), "must be an integer"),
        (["y: f32[n, 5] = x", "return y"], (2, 8), "declared as f32[n, 5], but it is f32[n, 4]"),
        (["y: f32[?, 4] = x", "return y"], (2, 12), "write an unknown size as None"),
        (["y: float32 = x", "return y"], (2, 8), "write f32"),
        (["return reshape(x, [m, 4])"], (2, 23), "symbol 'm' has no value"),
        (["return reshape(x, [x, 4])"], (2, 23), "'x' is a value"),
        (["return [n // 0]"], (2, 13), "divides by zero"),
        (["return u8(256)"], (2, 15), "expected values of uint8, found 256"),
        (["return i32(1.5)"], (2, 16), "expected values of int32, found 1.5"),
        ([f"return [{2**63}]"], (2, 12), "expected values of int64"),
        (["return f32([[1], [2, 3]])"], (2, 16), "unequal length"),
        (["return f32[3]([1, 2])"], (2, 19), "expected elements of shape [3]"),
        (["return f32[1000000, 1000000](0)"], (2, 34), "--max-elements"),
        (['return f32[2](base64="AAAA")'], (2, 26), "takes 8 bytes, but there are 3"),
        (["return f32[64](...)"], (2, 20), "left out when this was printed"),
        (["a, b = x", "return a"], (2, 5), "cannot unpack f32[n, 4]"),
        (["if c:", "    y = x", "return y"], (2, 5), "needs an `else`"),
        (
            ["if c:", " t = x", " y = t", "else:", " y = x", "return t"],
            (7, 12),
            "'t' is not defined",
        ),
        (["return x if c else c"], (2, 12), "one dtype"),
        (["return x if x else x"], (2, 12), "the condition of an if"),
        (["with dataflow():", "    return x if c else x"], (3, 16), "cannot hold a branch"),
        (["with dataflow():", f"    {EFFECT}", "return x"], (3, 9), "cannot hold a side effect"),
        ([f"return {EFFECT.replace('[]', '[[f32, 3]]')}"], (2, 12), "bad shape"),
        (["return main(x, c)"], (2, 12), "cannot be recursive"),
        (["import os", "return x"], (2, 5), "found `import os`"),
        (["return np.exp(x)"], (2, 12), "by its name"),
    ],
)
def test_an_error_gives_line_column_and_cause(lines, position, cause):
    with pytest.raises(ParseError, match=re.escape(cause)) as raised:
        parse(main_with(*lines))
    assert (raised.value.line, raised.value.column) == position


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "found no function"),
        ("def main(x):\n return x", "x needs a type"),
        ("def main(x: f32[2 * n]):\n return x", "symbol 'n' has no value"),
        ("def main(x: f32[-1]):\n return x", "write an unknown one as None"),
        ('@outputs("a", "b")\ndef main(x: f32):\n return x', "2 names, but the result has 1"),
        ("def f(x: f32):\n return g(x)\ndef g(x: f32):\n return f(x)", "f -> g -> f"),
        ("def f():\n return 1\ndef f():\n return 2", "already a function called 'f'"),
        ("irt_version(2)\nwho ? knows", "version 2 of the text form.*upgrade irtest"),
        ('weights("w.safetensors")', "load it by its path"),
        ("def main():\n return " + "-" * 100_000 + "1", "too deeply"),
        ("def main(x: f32[n]):\n return [" + "n + " * 5000 + "1]", "too deeply"),
        (b"def main(): ...", "found bytes"),
    ],
    ids=lambda text: str(text)[:30],
)
def test_bad_modules_are_refused(text, cause):
    with pytest.raises(Error, match=cause):
        parse(text)


def test_an_error_shows_the_line():
    with pytest.raises(Error) as raised:
        parse("def main(x: f32):\n    return relu(y)", file="m.irt")
    assert str(raised.value).splitlines() == [
        "m.irt: line 2, column 17: 'y' is not defined here",
        "        return relu(y)",
        "                    ^",
    ]


def test_nothing_is_executed(tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for text in (touch, f"@{touch}\ndef f(): return 1", main_with(f"return relu(x, a={touch})")):
        with pytest.raises(Error):
            parse(text)
    assert not (tmp_path / "ran").exists()


PIECES = [
    *("x", "c", "n", "same", "body", "weight", "None", "...", "True", "nan", "inf", "f32", "any"),
    *("0", "1", "-1", "2", "1.5", "1j", "10**9", str(2**63), str(10**400), "0x" + "f" * 5000),
    *(
        "''",
        "'float32'",
        "'ij->'",
        "b'x'",
        "[]",
        "[0]",
        "[1, 2]",
        "[-1]",
        "[[1], 2]",
        "[n]",
        "[None]",
    ),
    *(
        "()",
        "(x, x)",
        "{}",
        "{**x}",
        "[*x]",
        "f32[2](0)",
        "i64[0]([])",
        "f32[...]",
        "string(['a'])",
    ),
    *("x[0]", "x[:]", "lambda: 0", "f'{x}'", "shape()", "complex([], [])", "complex([1], [2, 3])"),
    *("loop(body, 1, True)", "x @ 'a'", "x @ []", "c64(1)", "bf16(1)", "u4([1])", "[2**40, 2**40]"),
    *(f"[{2**40}, {2**40}]", "i64([[0]])", "[nan]", "[True]", "[1.5]", "f32([])", "[0, 0]"),
]
pieces = st.sampled_from(PIECES)


def parses_or_is_refused(text):
    try:
        module = parse(text)
    except Error:
        return
    verify(module)
    assert structural_equal(module, parse(str(module)))


@seeded(500)
@given(st.data())
def test_only_our_error_comes_out_of_a_damaged_file(data):
    lines = SAMPLE.splitlines()
    nodes = [n for n in ast.walk(ast.parse(SAMPLE)) if isinstance(n, ast.expr | ast.arg)]
    node = data.draw(st.sampled_from(nodes))
    line = lines[node.lineno - 1]
    piece = data.draw(pieces | pieces | st.text(max_size=3))
    lines[node.lineno - 1] = line[: node.col_offset] + piece + line[node.end_col_offset :]
    if data.draw(st.integers(0, 5)) == 0:
        lines.insert(data.draw(st.integers(0, len(lines))), lines.pop(node.lineno - 1))
    parses_or_is_refused("\n".join(lines))


@seeded(500)
@given(st.sampled_from(list(registry().values())), st.data())
def test_only_our_error_comes_out_of_any_call(op, data):
    operands = [data.draw(st.just("x") | pieces) for _ in op.operand_names]
    given_attrs = (a for a in op.attr_names if a not in op.defaults or data.draw(st.booleans()))
    attrs = [f"{name}={data.draw(pieces)}" for name in given_attrs]
    parses_or_is_refused(main_with(f"return {op.name}({', '.join(operands + attrs)})"))
