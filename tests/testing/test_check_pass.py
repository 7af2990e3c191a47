"""`check_pass` on the IR, and the instrument."""

from functools import partial
from itertools import count

import pytest
from attrs import evolve

import irtest
from irtest import check_pass, parse
from irtest.ir import Block, Call
from irtest.passes import Pipeline, canonicalize_bindings, fuse, run_passes
from irtest.testing import CheckSemantics

MODEL = parse("""
def main(x: f32[n, 4]):
    y = relu(x)
    z = relu(y)
    scaled = multiply(z, 2.0)
    return scaled, exp(x)
""")


def edit(module, old, new):
    assert old in str(module)
    return parse(str(module).replace(old, new))


def identity(module):
    return module


def wrong_scale(module):
    return edit(module, "2.0", "2.5")


def test_a_sound_pass_gives_its_report():
    assert check_pass("canonicalize", MODEL).evidence in ("structural", "proved")


def test_an_unsound_pass_is_named_with_its_witness():
    with pytest.raises(AssertionError, match=r"^pass wrong_scale changed the meaning") as caught:
        check_pass(wrong_scale, MODEL)
    assert caught.value.report.culprit.b == ["scaled"]


def test_the_first_guilty_pass_is_named_even_if_a_later_one_undoes_it():
    def undo(module):
        return edit(module, "2.5", "2.0")

    with pytest.raises(AssertionError, match=r"^pass wrong_scale \(2 of 3\)") as caught:
        check_pass([identity, wrong_scale, undo], MODEL)
    assert "undo" not in str(caught.value)


def test_the_guilty_pass_inside_a_pipeline_is_named():
    with pytest.raises(AssertionError, match=r"^pass wrong_scale in mine changed the meaning"):
        check_pass(Pipeline([canonicalize_bindings, wrong_scale], "mine"), MODEL)


def test_the_report_of_a_list_compares_its_two_ends():
    assert check_pass([fuse, identity], MODEL).evidence == "proved"


def test_a_partial_and_a_callable_object_have_names():
    class Doubler:
        def __call__(self, module):
            return wrong_scale(module)

    with pytest.raises(AssertionError, match=r"^pass Doubler "):
        check_pass(Doubler(), MODEL)
    with pytest.raises(AssertionError, match=r"^pass edit "):
        check_pass(partial(edit, old="exp", new="sin"), MODEL)


@pytest.mark.parametrize("error", [KeyError("w"), irtest.Error("no"), SystemExit(0)])
def test_a_pass_that_raises_fails_the_check(error):
    def crash(module):
        raise error

    with pytest.raises(
        AssertionError, match=f"^pass crash raised {type(error).__name__}"
    ) as caught:
        check_pass(crash, MODEL)
    assert caught.value.__cause__ is error


def test_a_forgotten_return_is_no_edit_in_place():
    with pytest.raises(AssertionError, match="returned None, and not a Module"):
        check_pass(lambda module: None, MODEL)


def test_a_malformed_result_fails_the_check():
    def drop_first(module):
        main = evolve(module.main, blocks=(Block(tuple(module.main.bindings)[1:]),))
        return evolve(module, functions=(main,))

    with pytest.raises(AssertionError, match=r"^pass drop_first .* not well formed"):
        check_pass(drop_first, MODEL)


@pytest.mark.parametrize(
    "changed",
    [
        "def main(x: f32[1, 4], y: f32[m, 4]): return relu(x)",
        "def main(x: f32[n, 4], y: f32[n, 4]): return relu(x)",
        "def main(v: f32[n, 4], y: f32[m, 4]): return relu(v)",
        "def main(y: f32[m, 4], x: f32[n, 4]): return relu(x)",
        "def main(x: f32[n, 4]): return relu(x)",
        "def other(x: f32[n, 4], y: f32[m, 4]): return relu(x)",
    ],
)
def test_a_changed_signature_fails_unless_it_is_meant(changed):
    model = parse("def main(x: f32[n, 4], y: f32[m, 4]): return relu(x)")
    with pytest.raises(AssertionError, match="changed the signature"):
        check_pass(lambda _: parse(changed), model)
    assert (
        check_pass(lambda _: parse(changed), model, keeps_signature=False).verdict == "equivalent"
    )


def test_renaming_a_dim_keeps_the_signature():
    model = parse("def main(x: f32[n, None]): return relu(x)")
    renamed = parse("def main(x: f32[batch, width]): return relu(x)")
    assert check_pass(lambda _: renamed, model).verdict == "equivalent"


def test_a_pass_must_be_deterministic():
    calls = count()

    def moody(module):
        return fuse(module) if next(calls) else module

    with pytest.raises(AssertionError, match=r"^pass moody is not deterministic"):
        check_pass(moody, MODEL)


def test_idempotence_on_request():
    def one_more_relu(module):
        return parse(str(module).replace("= relu(x)", "= relu(relu(x))"))

    check_pass(one_more_relu, MODEL)
    check_pass("canonicalize", MODEL, idempotent=True)
    with pytest.raises(AssertionError, match=r"^pass one_more_relu is not idempotent"):
        check_pass(one_more_relu, MODEL, idempotent=True)


def test_firing_on_request():
    check_pass(fuse, MODEL, must_fire=True)
    with pytest.raises(AssertionError, match=r"^pass identity \(2 of 2\) did not fire"):
        check_pass([fuse, identity], MODEL, must_fire=True)


def test_predicates_hold_of_the_result():
    def is_fused(module):
        return len(module.functions) > 1

    check_pass(fuse, MODEL, predicates=[is_fused])
    with pytest.raises(AssertionError, match=r"^pass identity .* predicate is_fused"):
        check_pass(identity, MODEL, predicates=is_fused)


def drop_second_relu(module):
    """Exact, but sees the pair only when one reads the other directly."""
    made = {binding.var: binding.value for binding in module.main.bindings}

    def is_relu(value):
        return isinstance(value, Call) and value.op.name == "relu"

    def simplified(binding):
        twice = is_relu(binding.value) and is_relu(made.get(binding.value.operands[0]))
        return evolve(binding, value=binding.value.operands[0]) if twice else binding

    main = evolve(module.main, blocks=(Block(tuple(map(simplified, module.main.bindings))),))
    return evolve(module, functions=(main,))


def test_an_exact_pass_that_a_trivial_binding_blinds_is_not_indifferent_to_spelling():
    check_pass(drop_second_relu, MODEL, must_fire=True)
    with pytest.raises(AssertionError, match=r"(?s)spelling: with trivial bindings.*\+ z = relu"):
        check_pass(drop_second_relu, MODEL, indifferent_to_spelling=True)
    cured = Pipeline([canonicalize_bindings, drop_second_relu])
    check_pass(cured, MODEL, must_fire=True, indifferent_to_spelling=True)


@pytest.mark.parametrize(
    ("how", "is_as_expected"),
    [
        (
            "constants bound",
            lambda main: "2.0)" in str(irtest.Module((main,))).split("multiply")[1],
        ),
        ("bindings reordered", lambda main: next(main.bindings).var.name != "exp"),
        ("blocks split", lambda main: len(main.blocks) == 1),
        ("names changed", lambda main: "scaled" in [b.var.name for b in main.bindings]),
    ],
)
def test_the_respelling_that_upsets_a_fusion_is_named(how, is_as_expected):
    def picky(module):
        return fuse(module) if is_as_expected(module.main) else module

    with pytest.raises(AssertionError, match=f"not indifferent to spelling: with {how}"):
        check_pass(picky, MODEL, indifferent_to_spelling=True)


def test_doing_nothing_is_indifferent_to_spelling():
    assert check_pass(identity, fuse(MODEL), indifferent_to_spelling=True).evidence == "structural"


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [([], {}, "no pass"), (3, {}, "expected a pass"), (identity, {"idempotant": 1}, "unknown")],
)
def test_bad_arguments_are_errors(transform, options, message):
    with pytest.raises(irtest.Error, match=message):
        check_pass(transform, MODEL, **options)


def test_the_instrument_checks_each_step():
    semantics = CheckSemantics(trials=2)
    with pytest.raises(AssertionError, match=r"^pass wrong_scale changed the meaning"):
        run_passes(MODEL, [identity, wrong_scale, fuse], [semantics])
    verdicts = [(name, report.verdict) for name, report in semantics.reports]
    assert verdicts == [("identity", "equivalent"), ("wrong_scale", "different")]
