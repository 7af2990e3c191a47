"""Kernels and calls with side effects."""

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.relax import op
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

import irtest
from irtest.ir import CannotRun, RunError, verify
from irtest.passes import run_passes
from tests.frontends.relax.support import assert_matches_tvm, f32, i64, module_of, opaque_calls

X, TABLE, K = f32(4), f32(5, 3), i64(4, low=1, high=3)
legalize = relax.transform.LegalizeOps()


def calling(kernel, name="kernel"):
    builder = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType([4], "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(relax.call_tir(builder.add_func(kernel, name), [x], x.ty))
    return builder.get()


def scaling(factor):
    @T.prim_func(private=True, s_tir=True)
    def scale(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
        for i in range(4):
            with T.sblock("scale"):
                vi = T.axis.spatial(4, i)
                B[vi] = A[vi] * T.float32(factor)

    return scale


def test_a_kernel_is_the_same_whatever_its_names():
    @T.prim_func(s_tir=True)
    def twice(source: T.Buffer((4,), "float32"), target: T.Buffer((4,), "float32")):
        for position in range(4):
            with T.sblock("other"):
                at = T.axis.spatial(4, position)
                target[at] = source[at] * T.float32(2)

    irtest.assert_structural_equal(calling(scaling(2)), calling(twice, "twice"))


def test_kernels_of_one_name_are_told_apart_by_running_them():
    report = irtest.diff(calling(scaling(2)), calling(scaling(3)))
    assert (report.verdict, report.evidence) == ("different", "witness")


def test_a_kernel_equals_the_op_that_it_implements():
    doubled = module_of(main=lambda x=X: op.add(x, x))
    assert irtest.diff(doubled, calling(scaling(2))).evidence == "tested"


def test_kernels_with_symbols_scalars_infinities_and_several_results():
    def model(x=TABLE):
        rows = x.ty.shape[0]
        wide = op.tril(op.reshape(op.concat([x, x]), (rows * 2, 3)), rows - 4)
        return op.split(op.clip(wide, -np.inf, 1.0), [1], 1), op.arange(rows)

    assert_matches_tvm(legalize(module_of((5,), main=model)), TABLE, opaque=True)


def test_a_kernel_with_scratch_buffers_and_a_while_loop():
    module = module_of(main=lambda x=X: op.bucketize(x, relax.const([-1.0, 0.0, 1.0], "float32")))
    assert_matches_tvm(legalize(module), X, opaque=True)


def test_a_scheduled_kernel_is_equivalent_to_the_plain_one():
    plain = legalize(module_of(main=lambda x=TABLE: op.matmul(x, relax.const(f32(3, 8)))))
    schedule = tvm.s_tir.Schedule(plain["matmul"])
    rows, columns, terms = schedule.get_loops(schedule.get_sblock("matmul"))
    outer, inner = schedule.split(columns, [None, 4])
    schedule.reorder(rows, outer, terms, inner)
    schedule.vectorize(inner)
    scheduled = plain.clone()
    scheduled["matmul"] = schedule.mod["main"]
    assert irtest.diff(plain, scheduled).evidence == "tested"


def test_a_kernel_runs_from_the_text_form(tmp_path):
    path = tmp_path / "model.irt"
    path.write_text(str(irtest.load(calling(scaling(2)))))
    np.testing.assert_array_equal(irtest.compile(path)(X)[0], X * 2)


@pytest.mark.parametrize(
    ("case", "bad"),
    [
        (lambda x=TABLE, k=K: op.take(x, k, 0), [0, 1, 2**40, 2]),
        (lambda x=TABLE, k=K: op.take(x, k, 0), [0, 1, -1, 2]),
        (lambda x=TABLE, k=K: op.divide(relax.const(7, "int64"), k), [1, 0, 1, 1]),
        (lambda x=TABLE, k=K: op.mod(relax.const(-(2**63), "int64"), k), [1, -1, 1, 1]),
        (
            lambda x=TABLE, k=K: op.scatter_nd(
                x, op.reshape(k, (4, 1)), op.ones((4, 3), "float32")
            ),
            [0, 1, 2**20, 2],
        ),
    ],
)
def test_inputs_that_would_crash_a_kernel_are_refused(case, bad):
    module = legalize(module_of(main=case))
    assert_matches_tvm(module, TABLE, K, opaque=True)
    with pytest.raises(RunError, match="TVM failed"):
        irtest.compile(module)(TABLE, np.array(bad))


def test_an_index_that_a_kernel_tests_itself_is_not_refused():
    module = legalize(module_of(main=lambda x=TABLE, k=K: op.take(x, k, 0, mode="nan")))
    assert_matches_tvm(module, TABLE, np.array([0, 99, -1, 2]), opaque=True)


CALLS = []


@tvm.register_global_func("irtest.tests.record", override=True)
def record(*arguments):
    CALLS.append(arguments)
    return 0


@T.prim_func(private=True, s_tir=True)
def with_packed_call(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    T.evaluate(T.call_packed("irtest.tests.record", 1))


@T.prim_func(private=True, s_tir=True)
def with_extern_call(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    B[0] = T.call_extern("float32", "cbrtf", A[0])


@T.prim_func(private=True, s_tir=True)
def with_pure_extern_call(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    B[0] = T.call_pure_extern("float32", "cbrtf", A[0])


@T.prim_func(private=True, s_tir=True)
def with_imported_code(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for i in T.serial(4, annotations={"pragma_import_llvm": "; nothing"}):
        B[i] = A[i]


@pytest.mark.parametrize(
    "module",
    [
        *map(calling, (with_packed_call, with_extern_call, with_pure_extern_call)),
        calling(with_imported_code),
        module_of(main=lambda x=X: op.call_dps_packed("irtest.tests.record", [x], x.ty)),
        module_of(main=lambda x=X: op.call_pure_packed("irtest.tests.record", x, ty_args=x.ty)),
        module_of(main=lambda x=X: op.call_py_func("irtest.tests.record", [x], x.ty)),
    ],
    ids=["packed", "extern", "pure_extern", "import", "dps", "pure_packed", "python"],
)
def test_a_stored_call_that_reaches_other_code_is_compared_but_never_run(module):
    stored = irtest.parse(str(irtest.load(module)))
    assert irtest.diff(module, stored).verdict == "equivalent"
    with pytest.raises(CannotRun, match="will not run"):
        irtest.compile(stored)(X)
    assert not CALLS


@pytest.mark.parametrize("payload", [b"", b"[]", b'{"nodes":[]}', b'{"root_index":4,"nodes":[]}'])
def test_a_damaged_payload_cannot_run(payload):
    with pytest.raises(CannotRun, match="cannot read"):
        irtest.ops.opaque(home="tvm", label="damaged", payload=payload, results=())


def printing(*formats):
    builder = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType([4], "float32"))
    with builder.function("main", [x], pure=False):
        for text in formats:
            builder.emit(op.print(format=text))
        builder.emit_func_output(op.exp(x))
    return builder.get()


def test_side_effects_survive_canonicalisation_in_order(capsys):
    module = run_passes(irtest.load(printing("one", "one", "two")), "canonicalize")
    verify(module)
    assert [call.attrs["pure"] for call in opaque_calls(module)] == [False] * 3
    irtest.compile(module)(X)
    assert capsys.readouterr().out.split() == ["one", "one", "two"]


@pytest.mark.parametrize("changed", [("two", "one"), ("one",), ("one", "two", "two")])
def test_dropping_moving_or_repeating_a_side_effect_is_never_equivalent(changed):
    assert irtest.diff(printing("one", "two"), printing(*changed)).verdict != "equivalent"


def test_an_assertion_refuses_inputs():
    @R.function(pure=False)
    def f(x: R.Tensor((), "float32")):
        _ = R.assert_op(R.greater(x, R.const(0.0)), format="x must be positive")
        return x

    run = irtest.compile(f)
    assert run(1.0) == (1.0,)
    with pytest.raises(RunError, match="x must be positive"):
        run(-1.0)


def test_a_read_may_not_move_past_a_call_that_can_write():
    @R.function(pure=False)
    def before(x: R.Tensor((4,), "float32")):
        y = R.exp(x)
        _ = R.call_packed("fill", x, ty_args=R.Tuple())
        return y

    @R.function(pure=False)
    def after(x: R.Tensor((4,), "float32")):
        alias = x
        _ = R.call_packed("fill", alias, ty_args=R.Tuple())
        return R.exp(x)

    assert irtest.diff(before, after).verdict == "inconclusive"


def test_a_value_that_is_read_after_a_kernel_has_overwritten_it():
    @I.ir_module
    class InPlace:
        @T.prim_func(private=True, s_tir=True)
        def negate(A: T.Buffer((4,), "float32")):
            for i in range(4):
                A[i] = T.float32(0) - A[i]

        @R.function
        def main(x: R.Tensor((4,), "float32")):
            y = R.exp(x)
            z = R.call_tir_inplace(InPlace.negate, (y,), [0], R.Tensor((4,), "float32"))
            return R.add(y, z)

    assert_matches_tvm(InPlace, X, opaque=True)
    assert (irtest.compile(InPlace)(X)[0] < 0).all()


def test_a_kernel_that_is_called_by_its_linked_name_is_compared_by_its_body():
    def by_name(factor):
        module = module_of(main=lambda x=X: op.call_dps_packed("scale", [x], x.ty))
        module["scale"] = scaling(factor).with_attr("global_symbol", "scale")
        return module

    assert irtest.diff(by_name(2), by_name(2)).verdict == "equivalent"
    assert irtest.diff(by_name(2), by_name(3)).verdict == "inconclusive"
    assert irtest.diff(by_name(2), by_name(3), runtime="tvm").verdict != "equivalent"


def test_a_kernel_that_nothing_calls_gets_a_note():
    module = calling(scaling(2))
    module["spare"] = scaling(3).with_attr("global_symbol", "spare")
    assert irtest.load(module).notes == (
        "kernels that no Relax function calls are left out: spare",
    )


def test_a_module_with_a_backends_own_constants_is_refused():
    constants = {"const_name_to_constant": {"weight": tvm.runtime.tensor(X)}}
    with pytest.raises(irtest.Error, match="before RunCodegen"):
        irtest.load(calling(scaling(2)).with_attrs(constants))
