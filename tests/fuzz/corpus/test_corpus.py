import os

import onnx.parser
import pytest

import irtest
from irtest.cli import main
from irtest.fuzz import draw_case, fuzz
from irtest.fuzz.cases import case_seed, drawn
from irtest.fuzz.corpus.reading import read_corpus
from irtest.fuzz.targets import target_of

HEADER = '<ir_version: 8, opset_import: ["": 17]> g (float[2, 3] x) => (float[2, 3] y)'
MODULE = "def main(x: f32[4]):\n    y = x\n    return exp(y)"

# The generator never draws this op, and the corpus has it only with the default of `bias`.
PASS = """
def run(model):
    for node in model.graph.node:
        if node.op_type == "Shrink":
            kept = [item for item in node.attribute if item.name != "bias"]
            del node.attribute[:]
            node.attribute.extend(kept)
"""


def save(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(f"{HEADER} {{ {body} }}"), path)


def test_a_folder_is_searched_and_what_is_no_model_is_counted(tmp_path):
    save(tmp_path / "deep/er/relu.onnx", "y = Relu(x)")
    save(tmp_path / "same.onnx", "y = Relu(x)")
    save(tmp_path / "invalid.onnx", "y = Relu(nothing)")
    save(tmp_path / ".hidden/abs.onnx", "y = Abs(x)")
    save(tmp_path / "findings/001-wrong-result/a.onnx", "y = Neg(x)")
    (tmp_path / "findings/campaign.json").write_text("{}")
    (tmp_path / "exp.irt").write_text(MODULE)
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "same.onnx").read_bytes()[:30])
    (tmp_path / "code.py").write_text("raise SystemExit")
    os.mkfifo(tmp_path / "pipe.onnx")

    corpus = read_corpus(tmp_path)
    assert [entry.name for entry in corpus.entries] == ["deep/er/relu.onnx", "exp.irt"]
    assert list(corpus.skipped) == ["cut.onnx", "invalid.onnx", "pipe.onnx"]
    assert str(corpus).startswith("corpus: 2 graphs from 3 files; 3 skipped:\n  cut.onnx: not an")
    as_given = drawn(case_seed(8, {}, corpus), target_of("fuse", None)).model
    assert str(as_given) == str(irtest.parse(MODULE))


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (None, "is not a folder"),
        ("notes.txt", "is empty"),
        pytest.param("bad.irt", "bad.irt: ", marks=pytest.mark.slow),
    ],
)
def test_a_corpus_of_no_models_is_bad_input(file, words, tmp_path, capsys):
    if file:
        (tmp_path / "corpus").mkdir()
        (tmp_path / "corpus" / file).write_text("?")
    assert main(["fuzz", "fuse", f"--corpus={tmp_path}/corpus", f"--out={tmp_path}/out"]) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_mutant_shows_a_fault_that_its_model_does_not_and_is_drawn_again(tmp_path):
    corpus, transform = tmp_path / "corpus", f"{tmp_path}/mine.py:run"
    save(corpus / "shrink.onnx", "y = Shrink(x)")
    (tmp_path / "mine.py").write_text(PASS)

    def campaign(cases):
        return fuzz(transform, tmp_path / "out", corpus=corpus, format="onnx", cases=cases, jobs=1)

    assert not campaign(1).findings
    summary = campaign(20)
    record = summary.findings[0].record
    assert (summary.continued_at, record.ops, record.origin) == (1, ("Shrink",), "shrink.onnx")
    again = draw_case(transform, record.seed, corpus=corpus, format="onnx")
    assert b"bias" in again.SerializeToString()

    save(corpus / "relu.onnx", "y = Relu(x)")
    assert campaign(1).continued_at == 0
