import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irtest.ir import Builder, Constant, parse, tensor
from irtest.ir.structure import Difference, structural_diff, structural_equal
from tests.ir.strategies import modules, seeded


def main(body, params="x: f32[n, 4], y: f32[n, 4], c: bool"):
    """A module from statements with `;` for a new line."""
    return parse(f"def main({params}):\n" + "".join(f" {line}\n" for line in body.split("; ")))


def kinds(a, b):
    return [difference.kind for difference in structural_diff(a, b).differences]


def chain(ops):
    builder = Builder()
    value = builder.param("x", tensor("float32", [4]))
    for op in ops:
        value = builder.call(op, value)
    builder.function(value)
    return builder.module()


def test_no_name_counts():
    a = parse("""
        @private
        def helper(v: f32[k]):
            return reshape(v, [k, 1])
        @outputs("out")
        def main(x: f32[n], y: f32[m]):
            t = helper(x) @ "source"
            return expand(t, [n, min(n, m) + 2 * m])
    """)
    b = parse("""
        @private
        def other(w: f32[z]):
            return reshape(w, [z, 1])
        def forward(p: f32[m], q: f32[n]):
            return expand(other(p), [m, 2 * n + min(n, m)])
    """)
    diff = structural_diff(a, b)
    assert (diff.equal, diff.first_mismatch, diff.differences) == (True, None, [])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("x: f32[n], y: f32[n]", "x: f32[n], y: f32[m]"),
        ("x: f32[n, m], y: f32[n]", "x: f32[n, m], y: f32[m]"),
        ("x: f32[n], y: f32[n + 1]", "x: f32[n], y: f32[n + 2]"),
        ("x: f32[n]", "x: f32[None]"),
        ("x: f32[n]", 'x: f32[symbol("n", 1)]'),
        ("x: f32[...]", "x: f32"),
        ("x: f32", "x: f64"),
        ("x: f32", "x: f32, unused: f32"),
    ],
)
def test_signatures_must_agree_up_to_a_one_to_one_renaming(a, b):
    a, b = main("return x", a), main("return x", b)
    assert kinds(a, b) == kinds(b, a) == ["signature"]


def test_a_long_signature_shows_only_the_parameters_that_differ():
    params = ", ".join(f"p{i}: f32[{i}]" for i in range(20))
    diff = structural_diff(main("return p0", params), main("return p0", params.replace("[7]", "")))
    assert diff.differences == [
        Difference("signature", ["def main(p7: f32[7], ...)"], ["def main(p7: f32, ...)"])
    ]


LOOP = "def f(i, s):;  return c, {}; return loop(f, 3, c, x)"


@pytest.mark.parametrize(
    ("a", "b", "kind"),
    [
        ("t = relu(x); u = t; return u", "return relu(x)", "trivial binding"),
        ("k = 2.0; return add(x, k)", "return add(x, 2.0)", "inline constant"),
        ("s = [4, n]; return reshape(x, s)", "return reshape(x, [4, n])", "inline constant"),
        ("k = 2.0; return k", "return 2.0", "inline constant"),
        ("t = (x, y); return t", "return x, y", "inline tuple"),
        ("k = 2.0; return x", "return x", "unused constant"),
        ("with dataflow():;  t = relu(x); return t", "return relu(x)", "block"),
        ("t = relu(x); with block():;  return exp(t)", "return exp(relu(x))", "block"),
        ("p = exp(x); q = sin(x); return p, q", "q = sin(x); p = exp(x); return p, q", "order"),
        ("return exp(relu(x))", "return exp(tanh(x))", "changed op"),
        ("return softmax(x)", "return softmax(x, axis=0)", "changed attribute"),
        ("return elu(x, alpha=0.0)", "return elu(x, alpha=-0.0)", "changed attribute"),
        ("return add(x, 0.0)", "return add(x, -0.0)", "changed constant"),
        ("return i32(0)", "return f32(0)", "changed constant"),
        ("return f32([[1, 2]])", "return f32([[1], [2]])", "changed constant"),
        ("k = 1.0; return add(x, k)", "k = 2.0; return add(x, k)", "changed constant"),
        ("return [n]", "return [n + 1]", "changed constant"),
        ("return add(x, y)", "return add(y, x)", "operand order"),
        ("return add(x, y)", "return add(x, x)", "changed operand"),
        ("return concat(x, y)", "return concat(x, y, y)", "changed operand"),
        ("return (x, y)[0]", "return (x, y)[1]", "changed operand"),
        ("return x, y", "return y, x", "changed result"),
        ("return x", "return (x,)", "other"),
        ("return exp(x) if c else x", "return sin(x) if c else x", "changed op"),
        ("return x if c else y", "return y if c else x", "operand order"),
        (LOOP.format("add(s, x)"), LOOP.format("add(s, s)"), "changed operand"),
    ],
)
def test_each_difference_is_named(a, b, kind):
    assert kinds(main(a), main(b)) == kinds(main(b), main(a)) == [kind]


def test_a_trivial_binding_is_shown_and_summed_up():
    diff = structural_diff(main("t = relu(x); u = t; v = u; return v"), main("return relu(x)"))
    assert diff.summary == "b drops 2 trivial bindings"
    assert diff.first_mismatch == (
        "in main, one side has more bindings: a has `u = t`, b has `return relu`"
    )
    assert Difference("trivial binding", ["u = t"], []) in diff.differences


def test_ops_that_stand_in_each_others_place_are_one_difference():
    a = main("e = exp(x); d = add(e, 1); q = divide(e, d); return relu(q)")
    diff = structural_diff(a, main("q = sigmoid(x); return relu(q)"))
    assert diff.summary == "b has 2 ops for a's 4"
    assert diff.differences == [
        Difference(
            "changed op", ["e = exp(x)", "d = add(e, 1.0)", "q = divide(e, d)"], ["q = sigmoid(x)"]
        )
    ]


def test_a_changed_weight_says_where():
    def with_weight(weight):
        builder = Builder()
        builder.function(builder.op.relu(Constant(weight, "w"), name="y"))
        return builder.module()

    weight = np.zeros((300, 300), np.float32)
    changed = weight.copy()
    changed[299, 7] = -0.0
    assert structural_equal(with_weight(weight), with_weight(weight.copy()))
    (difference,) = structural_diff(with_weight(weight), with_weight(changed)).differences
    assert difference.b == [
        "y = relu(<w: f32[300, 300]>)  # differs in 1 of 90,000 elements, first at [299, 7]"
    ]


def test_alignment_recovers_after_each_change_in_a_deep_repetitive_graph():
    ops = ["relu", "exp", "sin"] * 1000
    changed = [*ops[:500], "tanh", *ops[500:1500], "cos", *ops[1501:2500], *ops[2501:]]
    assert kinds(chain(ops), chain(changed)) == ["added op", "changed op", "removed op"]


def test_the_list_is_capped_and_shows_every_kind():
    steps = "; ".join(f"t{i} = x" for i in range(30))
    a = main(f"{steps}; with dataflow():;  return relu(x)")
    diff = structural_diff(a, main("return relu(x)"))
    assert (len(diff.differences), diff.omitted) == (8, 23)
    assert diff.differences[-1].kind == "block"


def test_a_long_difference_is_cut_short():
    (difference,) = structural_diff(chain(["relu"] * 100), chain([])).differences
    assert difference.a[5:] == ["... and 95 more"]


def functions(*definitions):
    return parse("\n".join(f"{head}(x: f32):\n return {result}" for head, result in definitions))


def test_private_functions_are_matched_through_their_calls():
    f, g = ("@private\ndef f", "exp(x)"), ("@private\ndef g", "sin(x)")
    a = functions(f, g, ("def main", "f(g(x))"))
    assert structural_equal(a, functions(g, f, ("def main", "f(g(x))")))
    assert kinds(a, functions(f, g, ("def main", "g(f(x))"))) == ["changed op", "changed op"]


def test_one_function_cannot_stand_for_two():
    f, g = ("@private\ndef f", "exp(x)"), ("@private\ndef g", "sin(x)")
    a, b = functions(f, g, ("def main", "f(f(x))")), functions(f, g, ("def main", "f(g(x))"))
    assert not structural_equal(a, b)
    assert not structural_equal(b, a)


def test_public_functions_are_matched_by_name():
    a = functions(("def f", "exp(x)"), ("def g", "sin(x)"))
    assert structural_equal(a, functions(("def g", "sin(x)"), ("def f", "exp(x)")))
    assert not structural_equal(a, functions(("def g", "exp(x)"), ("def f", "sin(x)")))
    assert structural_diff(a, functions(("def f", "exp(x)"))).differences == [
        Difference("function", ["def g(x: f32)"], [])
    ]


def test_attributes_of_functions_and_unused_functions_count():
    plain = functions(("def main", "x"))
    assert kinds(plain, functions(("@attrs(k=1)\ndef main", "x"))) == ["function attribute"]
    assert kinds(plain, functions(("@private\ndef f", "x"), ("def main", "x"))) == ["function"]


@seeded(60)
@given(modules(), modules())
def test_any_two_modules_get_a_consistent_answer(a, b):
    diff = structural_diff(a, b)
    assert diff.equal == structural_equal(b, a) == (not diff.differences)
    assert all(difference.a or difference.b for difference in diff.differences)


TEMPLATE = """
    @private
    def f(p: f32[k], q: f32[k]):
        return {}({}, {})
    def main(x: f32[n], y: f32[n], c: bool):
        t = f({}, {})
        def step(i, s, r):
            return True, add({}, {}), {}
        u = loop(step, 2, True, t, y)[{}]
        return ({} if c else {}), softmax(u, axis={})
"""
SLOTS = [("add", "subtract"), "pq", "pq", "xy", "xy", "srt", "sr", "sr", "01", "ux", "ty", "0"]


@seeded(100)
@given(st.tuples(*map(st.sampled_from, SLOTS)), st.integers(0, len(SLOTS) - 1), st.data())
def test_a_module_is_equal_to_an_edited_copy_only_if_the_edit_changed_nothing(choices, at, data):
    edited = (*choices[:at], data.draw(st.sampled_from(SLOTS[at])), *choices[at + 1 :])
    a, b = parse(TEMPLATE.format(*choices)), parse(TEMPLATE.format(*edited))
    assert structural_equal(a, b) == (choices == edited)


def test_layers_stay_paired_where_one_has_lost_a_value_that_all_read():
    def layers(unmasked):
        lines = ["def main(x0: f32[4], mask: f32[4]):", "m = exp(mask)"]
        for at in range(4):
            scaled = f"multiply(x{at}, {at + 2}.0)"
            lines.append(f"x{at + 1} = tanh({scaled if at == unmasked else f'add({scaled}, m)'})")
        # Another start keeps the layers from being paired by their operands alone.
        start = "y = relu(x0)" if unmasked is None else "y = absolute(x0)"
        lines[2:3] = [start, lines[2].replace("x0", "y")]
        return parse("\n    ".join([*lines, "return x4"]))

    found = structural_diff(layers(None), layers(1))
    assert [difference.kind for difference in found.differences] == ["changed op", "removed op"]
