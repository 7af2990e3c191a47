import codecs
import mmap
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from irtest.io.model_files import identify
from irtest.io.writing import write_whole
from irtest.ir import Builder, Constant, Error, files, parse
from irtest.ir.dtypes import to_numpy
from irtest.ir.structure import structural_equal
from tests.ir.strategies import DTYPES

SAMPLE = (Path(__file__).parents[1] / "formats/version1/module.irt").read_text("utf-8")


def holding(**arrays):
    builder = Builder()
    builder.function(tuple(Constant(array, name) for name, array in arrays.items()))
    return builder.module()


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "mon modèle.irt"
    files.write(holding(w=np.arange(100, dtype=np.float32)), path)
    return path, tmp_path / "mon modèle.irt.safetensors"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
    ],
)
def test_a_file_reads_however_it_was_saved(tmp_path, mark, encoding, newline):
    path = tmp_path / "model"
    path.write_bytes(mark + SAMPLE.replace("\n", newline).encode(encoding))
    assert identify(path).reader == "irtest"
    assert str(files.read(path)) == str(parse(SAMPLE))


@pytest.mark.parametrize(
    ("name", "contents", "expected"),
    [
        ("M.IRT", b"", True),
        ("m.txt", b"# a comment\n\ndef main(x: f32):\n    return x", True),
        ("m.onnxtxt", b'<ir_version: 10, opset_import: ["" : 21]>\ndef (float x) => ()', False),
        ("m", b"agraph (float[N] x) => (float[N] y) {", False),
        ("m.onnx", b"\x08\x0a\x12\xff\xfe", False),
    ],
)
def test_the_text_form_is_known_by_suffix_or_content(tmp_path, name, contents, expected):
    (tmp_path / name).write_bytes(contents)
    assert (identify(tmp_path / name).reader == "irtest") == expected


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"# only this", "found no function"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"\n\xff\x00\x80", "line 2 is not utf-8"),
        (SAMPLE[:300].encode(), "line"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, contents, cause):
    if contents is not None:
        (tmp_path / "m.irt").write_bytes(contents)
    with pytest.raises(Error, match=rf"m\.irt.*{cause}"):
        files.read(tmp_path / "m.irt")


def test_weights_of_every_dtype_are_saved_and_come_back_aligned(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {d: np.frombuffer(rng.bytes(17 * to_numpy(d).itemsize), to_numpy(d)) for d in DTYPES}
    module = holding(**arrays, text=np.array(["a"] * 20), __metadata__=np.zeros(20))
    files.write(module, tmp_path / "m.irt")
    back = files.read(tmp_path / "m.irt")
    assert structural_equal(module, back)
    assert "base64" not in (tmp_path / "m.irt").read_text()
    assert all(constant.data.flags.aligned for constant in back.main.result.fields)


def test_weights_are_mapped_and_not_copied(saved):
    owner = files.read(saved[0]).main.result.fields[0].data
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap)


def test_a_module_can_be_saved_over_the_files_it_is_mapped_from(saved):
    module = files.read(saved[0])
    files.write(module, saved[0])
    assert structural_equal(module, files.read(saved[0]))


def test_a_mapped_module_outlives_a_smaller_one_being_saved_over_it(tmp_path):
    large = holding(w=np.arange(100_000.0))
    files.write(large, tmp_path / "m.irt")
    mapped = files.read(tmp_path / "m.irt")
    files.write(holding(w=np.ones(20)), tmp_path / "m.irt")
    assert structural_equal(mapped, large)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.irt", "m.irt.safetensors"]


@pytest.mark.parametrize("renames", range(4))
@pytest.mark.parametrize("trouble", [KeyboardInterrupt, PermissionError])
def test_wherever_saving_stops_the_old_or_the_new_model_is_there(
    saved, monkeypatch, renames, trouble
):
    old, new = files.read(saved[0]), holding(w=np.ones(50))
    replace, found = Path.replace, []

    def failing(source, target):
        # This is what a kill at this moment would leave.
        found.append(files.read(saved[0]))
        if len(found) == renames + 1:
            raise trouble
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with suppress(KeyboardInterrupt, Error):
        files.write(new, saved[0])
    assert all(structural_equal(module, old) for module in found)
    assert structural_equal(files.read(saved[0]), new if renames == 3 else old)
    assert sorted(saved[0].parent.iterdir()) == sorted(saved)


def test_saving_through_a_link_keeps_the_weights_with_the_text(saved, tmp_path):
    (tmp_path / "links").mkdir()
    (link := tmp_path / "links/latest.irt").symlink_to(saved[0])
    files.write(new := holding(w=np.ones(50)), link)
    assert all(structural_equal(files.read(path), new) for path in (link, saved[0]))


def test_the_safetensors_library_reads_our_weights(saved):
    assert load_file(saved[1])["w"].tolist() == list(range(100))


def test_we_read_weights_that_the_safetensors_library_wrote(tmp_path):
    save_file({"fc.weight": np.eye(2, dtype=np.float16)}, tmp_path / "w.safetensors")
    text = 'weights("w.safetensors")\nw = f16[2, 2](weights="fc.weight")\ndef main():\n return w'
    (tmp_path / "m.irt").write_text(text)
    assert files.read(tmp_path / "m.irt").main.result.data.tolist() == [[1, 0], [0, 1]]


def test_complex_weights_have_the_dtype_that_the_safetensors_library_gives_them(tmp_path):
    weights = np.arange(100, dtype=np.complex64) * 1j
    files.write(holding(w=weights), tmp_path / "m.irt")
    assert load_file(tmp_path / "m.irt.safetensors")["w"].tolist() == weights.tolist()
    save_file({"w": weights}, tmp_path / "w.safetensors")
    text = 'weights("w.safetensors")\nw = c64[100](weights="w")\ndef main():\n return w'
    (tmp_path / "m.irt").write_text(text)
    assert files.read(tmp_path / "m.irt").main.result.data.tolist() == weights.tolist()


def test_a_module_without_large_constants_is_one_file(tmp_path):
    files.write(holding(w=np.ones(3)), tmp_path / "m.irt")
    assert [path.name for path in tmp_path.iterdir()] == ["m.irt"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "not a safetensors file"),
        (lambda path: path.write_bytes(b"version https://git-lfs"), "Git LFS pointer"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: save_file({"w": np.zeros(100, np.float32)}, path), "other weights"),
    ],
)
def test_missing_or_mismatched_weights_are_refused(saved, damage, cause):
    damage(saved[1])
    with pytest.raises(Error, match=cause):
        files.read(saved[0])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("w = f32[100]", "w = i32[100]", r"as F32 \[100\], not as i32\[100\]"),
        ('weights="w"', 'weights="v"', "no tensor called 'v'"),
        ('weights("', 'weights("../', "beside the text"),
        ('weights("', 'weights("/', "beside the text"),
        ('weights("', 'weights("..\\\\', "beside the text"),
    ],
)
def test_a_wrong_reference_is_refused(saved, old, new, cause):
    saved[0].write_text(saved[0].read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(Error, match=cause):
        files.read(saved[0])


def test_a_link_cannot_lead_out_of_the_folder(saved, tmp_path):
    inner = tmp_path / "inner"
    inner.mkdir()
    (inner / saved[1].name).symlink_to(saved[1])
    with pytest.raises(Error, match="outside the model's folder"):
        files.read(saved[0].rename(inner / saved[0].name))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def pieces():
        yield b"half"
        raise KeyboardInterrupt

    write_whole(tmp_path / "f", "old")
    with pytest.raises(KeyboardInterrupt):
        write_whole(tmp_path / "f", pieces())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


def test_writing_into_a_missing_folder_is_our_error(tmp_path):
    with pytest.raises(Error, match=r"cannot write .*No such file"):
        write_whole(tmp_path / "missing" / "f", b"")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_gets_its_weights_inline(tmp_path):
    module = holding(w=np.ones(20))
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        files.write(module, tmp_path / "pipe")
        assert structural_equal(module, parse(reader.read()))
