"""`pytest --irtest-passes` on suites that know nothing of irtest."""

import re
import textwrap
import tomllib
from pathlib import Path

import pytest

import irtest

TOOL = """
import numpy as np
import onnx

HEAD = '<ir_version: 10, opset_import: ["" : 18, "acme" : 1]> g (float[N, 4] x) => (float[N, 4] y)'


def model(body="t = Mul(x, w) y = Relu(t)"):
    made = onnx.parser.parse_model(HEAD + "{" + body + "}")
    made.graph.initializer.append(onnx.numpy_helper.from_array(np.random.rand(4).astype("f"), "w"))
    return made


def rename(model, op):
    model.graph.node[-1].op_type, model.graph.node[-1].domain = op, ""


def commute(model):
    model.graph.node[0].input.reverse()
    return model


def both(model):
    rename(model, "Abs")
    rename(model, "Relu")
    return commute(model)
"""
SUITE = """
import unittest

import pytest
from tool import both, commute, model, rename


def test_right():
    both(model())


def test_unchanged():
    rename(model(), "Relu")


def test_invalid():
    commute(model("t = Mul(x, missing) y = Relu(t)"))


def test_undecided():
    rename(model("t = Mul(x, w) y = acme.Ramp(t)"), "Relu")


class Case(unittest.TestCase):
    def test_wrong(self):
        rename(model(), "Relu")
        rename(model(), "Abs")
"""
ENTRIES = "[pytest]\nirtest_passes = tool:rename tool:commute tool:both json:loads\n"
WRONG = "test_suite.py::Case::test_wrong"


@pytest.fixture
def suite(project):
    Path("tool.py").write_text(TOOL)
    Path("pytest.ini").write_text(ENTRIES)
    Path("test_suite.py").write_text(SUITE)
    return lambda *words, **more: project("--irtest-passes", *words, **more)


def counts(result, name="all passes"):
    lines = result.stdout.partition("= irtest passes =")[2].splitlines()[1:]
    row = next(line for line in lines if line.endswith(f"  {name}"))
    cells = zip(lines[0].split()[:-1], row.split(), strict=False)
    return {status: int(count) for status, count in cells if count != "."}


def failed(result):
    return re.findall(r"^(?:FAILED|ERROR) (\S+)", result.stdout, re.MULTILINE)


def written(text, name="test_more.py"):
    Path(name).write_text(textwrap.dedent(text))
    return name


@pytest.mark.parametrize("workers", [(), pytest.param(("-n2",), marks=pytest.mark.slow)])
def test_a_wrong_pass_fails_the_test_that_called_it(suite, workers):
    result = suite("--irtest-corpus=corpus", *workers, plugins=["xdist"])
    assert (result.returncode, failed(result)) == (1, [WRONG]), result.stdout
    assert "pass tool.rename (call 2: -Relu +Abs) changed the meaning" in result.stdout
    every = {"equivalent": 1, "different": 1, "undecided": 1, "unchanged": 2, "invalid": 1}
    assert counts(result) == every
    # The wrong steps inside `both` are its own affair.
    assert counts(result, "tool.both") == {"equivalent": 1}
    assert "undecided: tool.rename in test_suite.py::test_undecided, call 1" in result.stdout
    assert "only from inside another pass: json:loads" in result.stdout
    (folder,) = Path("irtest-artifacts/failures").iterdir()
    replayed = irtest.diff(
        folder / "before.onnx", folder / "after.onnx", inputs=folder / "witness.npz"
    )
    assert replayed.verdict == "different"
    assert len([irtest.load(path) for path in Path("corpus").iterdir()]) == 5


def test_without_the_switch_nothing_is_watched(suite, project):
    result = project()
    assert (result.returncode, "irtest passes" in result.stdout) == (0, False)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [(), ("-n2",)])
def test_an_accepted_difference_survives_new_weights_and_goes_stale(suite, workers):
    def run(*words):
        return suite("--irtest-accepted=ok.toml", *workers, *words, plugins=["xdist"])

    assert run("--irtest-accept").returncode == 0
    (entry,) = tomllib.loads((file := Path("ok.toml")).read_text())["accepted"]
    assert entry.pop("reason")
    assert entry == {"test": WRONG, "pass": "tool.rename", "call": 2, "change": "-Relu +Abs"}
    file.write_text(
        text := "# Ours.\n" + re.sub("reason = .*", 'reason = "meant"', file.read_text())
    )
    assert counts(result := run("--irtest-accept"))["accepted"] == 1
    assert file.read_text() == text
    assert "stale" not in result.stdout + run("-k", "right").stdout

    Path("test_suite.py").write_text(SUITE.replace('"Abs"', '"Neg"'))
    assert failed(run()) == [WRONG]
    Path("test_suite.py").write_text(SUITE.replace('"Abs"', '"Relu"'))
    assert f"stale, as no such difference is left: tool.rename in {WRONG}" in run().stdout
    assert "removed, as it was stale" in run("--irtest-accept").stdout
    assert file.read_text().split() == ["#", "Ours.", "version", "=", "1"]
    assert run().returncode == 0


@pytest.mark.slow
def test_nothing_around_a_test_hides_a_wrong_pass(suite):
    name = written("""
        import pytest
        from tool import model, rename

        rename(model(), "Neg")
        attempts = []

        def test_first():
            pass

        @pytest.fixture
        def made():
            rename(model(), "Abs")

        def test_fixture(made):
            pass

        def test_skipped():
            rename(model(), "Abs")
            pytest.skip()

        @pytest.mark.xfail
        def test_expected():
            rename(model(), "Abs")
            assert False

        def test_lucky():
            rename(model(), "Relu" if attempts else "Abs")
            attempts.append(1)

        def test_sound():
            pass
    """)
    result = suite(name, "--reruns=1", plugins=["rerunfailures"])
    wrong = ["first", "fixture", "skipped", "expected", "lucky"]
    assert failed(result) == [f"{name}::test_{test}" for test in wrong]


@pytest.mark.slow
def test_a_private_op_is_defined_in_conftest(suite):
    Path("conftest.py").write_text(
        "import irtest, numpy\nirtest.define_op('acme.Ramp', lambda x: numpy.maximum(x, 0))"
    )
    assert counts(suite("-k", "undecided", "--import-mode=importlib", "-opythonpath=.")) == {
        "equivalent": 1
    }


@pytest.mark.slow
def test_a_budget_that_runs_out_or_a_judge_that_dies_leaves_a_call_undecided(suite):
    result = suite("-k", "wrong", "--irtest-budget=0.00001")
    assert counts(result) == {"undecided": 1, "unchanged": 1}
    assert "raise --irtest-budget" in result.stdout
    Path("conftest.py").write_text(
        "import irtest, os\nirtest.define_op('acme.Ramp', lambda x: os.abort())"
    )
    result = suite()
    assert failed(result) == [WRONG]
    assert "the judge stopped: the process was killed by SIGABRT" in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--irtest-accept"], "needs a file to write"),
        (["--irtest-accepted=none.toml"], "none.toml"),
        (["-oirtest_passes=tol:rename"], "there is no module tol"),
        (["-oirtest_passes=tool:renam"], "tool has no renam"),
        (["--irtest-budget=0"], "above 0"),
        (["-oirtest_passes=tool.rename"], "expected MODULE:FUNCTION"),
    ],
)
def test_bad_options_are_refused_by_name(suite, words, message):
    result = suite(*words)
    assert (result.returncode, message in result.stdout) == (4, True), result.stdout


@pytest.mark.slow
def test_a_result_is_found_however_it_is_handed_back(suite):
    Path("tool.py").write_text(TOOL + "\n\ndef run(model, give, path=None):\n    return give()\n")
    name = written("""
        import types, onnx, pytest
        from tool import model, run

        model0 = model("y = Relu(x)")
        WAYS = {
            "tuple": lambda made: (True, made),
            "dict": lambda made: {"result": made},
            "bytes": lambda made: made.SerializeToString(),
            "object": lambda made: types.SimpleNamespace(model=made),
            "beside": lambda made: types.SimpleNamespace(model=model0, best=[made], modified=True),
            "file": lambda made: onnx.save(made, "out.onnx"),
            "hidden": lambda made: lambda: made,
        }

        @pytest.mark.parametrize("way", WAYS)
        def test(way):
            path = "out.onnx" if way == "file" else None
            run(model0, lambda: WAYS[way](model("y = Abs(x)")), path)
    """)
    assert counts(suite(name, "-oirtest_passes=tool:run")) == {"different": 6, "undecided": 1}


def test_a_call_in_a_shared_fixture_is_accepted_whichever_test_comes_first(suite):
    name = written("""
        import pytest
        from tool import model, rename

        @pytest.fixture(scope="module")
        def shared():
            rename(model(), "Abs")

        def test_a(shared): ...

        def test_b(shared): ...
    """)
    assert suite(name, "--irtest-accepted=a.toml", "--irtest-accept").returncode == 0
    result = suite(name, "--irtest-accepted=a.toml", "-k", "test_b")
    assert (result.returncode, counts(result)) == (0, {"accepted": 1}), result.stdout


def test_a_pass_whose_result_is_never_seen_is_named(suite):
    name = written("""
        from tool import model, rename

        def test():
            rename(model(), "Relu")
    """)
    assert "never changed a model, or keeps its result where it is not seen: tool:rename" in (
        suite(name).stdout
    )


FRAMEWORKS = """
    import pickle, onnx, onnx_ir, onnxoptimizer, onnxslim, torch
    from onnxscript import optimizer
    from onnxscript.rewriter import pattern
    from onnxsim import simplify
    from torch.fx import subgraph_rewriter, symbolic_trace
    from torch.fx.experimental.optimization import fuse
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx
    import numpy as np
    from tool import model

    def idle():
        return model("u = Identity(x) t = Mul(u, w) y = Relu(t)")

    def test_right(tmp_path):
        onnxoptimizer.optimize(idle(), ["eliminate_identity"])
        simplify(idle())
        onnx.save(idle(), tmp_path / "in.onnx")
        onnxslim.slim(str(tmp_path / "in.onnx"), str(tmp_path / "out.onnx"))
        optimizer.optimize(onnx_ir.from_proto(idle()))
        layers = torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4)
        fuse(torch.nn.Sequential(*layers).eval())
        relax.transform.LegalizeOps()(from_onnx(model()))

    def test_rule():
        rule = pattern.RewriteRule(lambda op, x: op.Relu(x), lambda op, x: op.Abs(x), name="fold")
        assert rule.apply_to_model(onnx_ir.from_proto(model())) == 1

    def test_weight_edited_in_place():
        made = onnx_ir.from_proto(model())
        made.graph.initializers["w"].const_value = onnx_ir.tensor(big := np.ones((1 << 17, 4), "f"))
        made.graph.inputs[0].shape = made.graph.outputs[0].shape = onnx_ir.Shape([1 << 17, 4])

        class Doubles(onnx_ir.passes.InPlacePass):
            def call(self, model):
                big[7] *= 2
                return onnx_ir.passes.PassResult(model, False)

        Doubles()(made)

    def rewritten(rows):
        made = model()
        weight = onnx.numpy_helper.from_array(np.ones((rows, 4), "f"), "w")
        made.graph.initializer[0].CopyFrom(weight)
        for value in (*made.graph.input, *made.graph.output):
            value.type.tensor_type.shape.dim[0].dim_value = rows

        class Rewrites(onnx_ir.passes.InPlacePass):
            def call(self, model):
                message = model.graph.initializers["w"].const_value.raw
                message.raw_data = bytes(len(message.raw_data))
                return onnx_ir.passes.PassResult(model, True)

        Rewrites().call(onnx_ir.from_proto(made))

    def test_message_edited():
        rewritten(1 << 15)

    def test_huge_message_edited():
        rewritten(1 << 19)

    def test_fx():
        traced = symbolic_trace(lambda x: torch.relu(x) + 1)
        subgraph_rewriter.replace_pattern(traced, lambda x: torch.relu(x), lambda x: torch.abs(x))

    def test_exported():
        program = torch.export.export(torch.nn.ReLU(), (torch.ones(3, 2),))
        assert subgraph_rewriter.replace_pattern(
            program.graph_module, lambda x: torch.ops.aten.relu.default(x), lambda x: x.tanh()
        )

    def test_only_one_rank_hides_it():
        traced = symbolic_trace(lambda x: torch.softmax(x, -1))
        subgraph_rewriter.replace_pattern(
            traced, lambda x: torch.softmax(x, -1), lambda x: torch.softmax(x, 1)
        )

    def test_fewer_ranks():
        traced = symbolic_trace(lambda x: torch.relu(x))
        subgraph_rewriter.replace_pattern(
            traced, lambda x: torch.relu(x), lambda x: torch.relu(x.t()).t()
        )

    def test_a_watched_function_is_still_a_function():
        assert pickle.loads(pickle.dumps(onnxoptimizer.optimize)) is onnxoptimizer.optimize

    def test_torch_s_own_passes():
        torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)).run_decompositions()
"""


@pytest.mark.slow
def test_the_frameworks_need_no_configuration(suite):
    Path("pytest.ini").write_text("")
    result = suite(name := written(FRAMEWORKS))
    wrong = [
        "rule",
        "weight_edited_in_place",
        "message_edited",
        "fx",
        "exported",
        "only_one_rank_hides_it",
        "fewer_ranks",
    ]
    assert failed(result) == [f"{name}::test_{test}" for test in wrong], result.stdout
    assert counts(result)["equivalent"] == 6, result.stdout
    (saved,) = Path().glob("irtest-artifacts/failures/*weight_edited*")
    assert irtest.diff(saved / "before.onnx", saved / "after.onnx").verdict == "different"
    assert counts(result, "Rewrites") == {"different": 1, "undecided": 1}
    assert counts(result, "fold") == counts(result, "Doubles") == {"different": 1}
