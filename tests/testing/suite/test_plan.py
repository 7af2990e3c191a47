"""Reading a suite file: its items, and what is said of a bad one."""

import codecs
import json
import sys
import tomllib

import attrs
import pytest

import irtest
from irtest.compare.options import Options
from irtest.testing.suite.plan import read_suite, select
from irtest.testing.suite.settings import DIFF_OPTIONS
from tests.testing.suite.support import RELU, write

HEAD = 'version = 1\nmodels = ["models/*.irt"]\n'
STAGE = '[[stage]]\nname = "smoke"\ncheck = "forward"\n'


@pytest.fixture
def read(tmp_path):
    write(tmp_path, {f"models/{name}.irt": RELU for name in ("conv", "dense")})

    def read(text, name="suite.toml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_suite(tmp_path / name)

    return read


def names(suite):
    return [item.name for item in suite.items]


def test_there_is_an_item_for_each_stage_and_model(read):
    own = '[[stage]]\nname = "own"\ncheck = "bench"\nmodels = ["./models/dense.irt", "**/d*.irt"]'
    assert names(read(HEAD + STAGE + own)) == [
        "smoke[models/conv.irt]",
        "smoke[models/dense.irt]",
        "own[models/dense.irt]",
    ]


def test_a_matrix_expands_any_setting(read):
    matrix = 'matrix = { prefix = ["conv", "models/d"], dims = [{ n = 1 }, { n = 3 }] }'
    items = read(HEAD + STAGE + "threads = 2\n" + matrix).items
    assert [(item.name, item.job.settings["dims"]) for item in items] == [
        ("smoke[models/conv.irt,prefix=conv,dims=n:1]", {"n": 1}),
        ("smoke[models/conv.irt,prefix=conv,dims=n:3]", {"n": 3}),
        ("smoke[models/dense.irt,prefix=models/d,dims=n:1]", {"n": 1}),
        ("smoke[models/dense.irt,prefix=models/d,dims=n:3]", {"n": 3}),
    ]
    assert {item.job.settings["threads"] for item in items} == {2}


def test_a_stage_overrides_the_top_of_the_file(read):
    suite = read(HEAD + "timeout = 5\n" + STAGE + STAGE.replace("smoke", "slow") + "timeout = 9")
    assert [item.job.settings["timeout"] for item in suite.items] == [5, 5, 9, 9]


def test_a_skip_is_an_exact_name_and_one_that_matches_nothing_warns(read):
    suite = read(HEAD + STAGE + 'skip = { "models/conv.irt" = "hangs", "models/dens.irt" = "no" }')
    assert [item.skipped for item in suite.items] == ["hangs", ""]
    (warning,) = suite.warnings
    assert "line 6" in warning
    assert "matches nothing; did you mean 'models/dense.irt'?" in warning


def test_a_skip_may_name_one_variant(read):
    skip = 'skip = { "smoke[models/conv.irt,threads=2]" = "races" }'
    suite = read(HEAD + STAGE + "matrix = { threads = [1, 2] }\n" + skip)
    assert [item.skipped for item in suite.items] == ["", "", "races", ""]


def test_settings_may_stand_in_a_table_of_options(read):
    text = (
        HEAD + "timeout = 5\n" + STAGE + 'name_prefix = "conv"\noptions = { seed = 3, timeout = 9 }'
    )
    (item,) = read(text).items
    assert item.job.settings == {"prefix": "conv", "seed": 3, "timeout": 9}


def test_a_stage_takes_each_option_of_diff_that_a_file_can_spell():
    # A stage's own `timeout` covers the whole item, and fails it.
    apart = {"example_inputs", "progress", "timeout"}
    assert attrs.fields_dict(Options).keys() - set(DIFF_OPTIONS) == apart


def test_a_mistyped_runtime_of_an_optional_stage_warns(read):
    (warning,) = read(HEAD + STAGE + 'runtime = "onnxruntim"\noptional = true').warnings
    assert "did you mean 'onnxruntime'?" in warning


def test_a_setting_that_the_check_ignores_warns(read):
    assert "a forward check has no use for 'rtol'" in read(HEAD + STAGE + "rtol = 0.1").warnings[0]


@pytest.mark.parametrize("line", ['models = ["*.onnx"]', 'prefix = "lstm"'])
def test_matching_no_model_leaves_an_item_that_says_so(read, line):
    (item,) = read(HEAD + STAGE + line).items
    assert "no model" in item.absent


def test_placeholders_are_filled_and_other_braces_stay(read, tmp_path):
    words = [
        "{python}",
        "{model}",
        "{stem}-{threads}",
        "{'a': 1}",
        "${name}",
        "{{name}}",
        "{x}",
        "",
    ]
    stage = f'[[stage]]\nname = "c"\ncheck = "command"\nthreads = 3\ncommand = {json.dumps(words)}'
    assert read(HEAD + stage).items[0].job.settings["command"] == (
        *(sys.executable, str(tmp_path / "models/conv.irt"), "conv-3"),
        *("{'a': 1}", "${name}", "{name}", "{x}", ""),
    )


@pytest.mark.parametrize("language", ["toml", "json"])
@pytest.mark.parametrize("name", ["SUITE.TOML", "suite.json", "suite", "ma suite é [1]*.txt"])
@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
    ],
)
def test_the_content_decides_how_a_file_is_read(read, language, name, encode):
    text = HEAD + STAGE.replace("smoke", "fumée")
    if language == "json":
        text = json.dumps(tomllib.loads(text), ensure_ascii=False, indent=1)
    assert names(read(encode(text), name)) == ["fumée[models/conv.irt]", "fumée[models/dense.irt]"]


def test_glob_characters_in_a_folder_or_a_model_are_just_characters(tmp_path):
    text = 'version = 1\nmodels = ["m[1].irt", "sub\\\\*.irt"]\n' + STAGE
    folder = tmp_path / "run [2] é*"
    write(folder, {"m[1].irt": RELU, "m1.irt": RELU, "sub/a b.irt": RELU, "suite.toml": text})
    assert names(read_suite(folder / "suite.toml")) == ["smoke[m[1].irt]", "smoke[sub/a b.irt]"]


def test_reading_runs_no_code(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"mine.py": "open('ran', 'w')"})
    stage = '[[stage]]\nname = "s"\ncheck = "roundtrip"\nvia = "mine:f"\npasses = "mine:f"\n'
    assert names(read(HEAD + stage + 'models = "mine.py:net"')) == ["s[mine.py:net]"]
    assert not (tmp_path / "ran").exists()


COMMAND = '[[stage]]\nname = "c"\ncheck = "command"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            HEAD + STAGE + COMMAND + "# timeot = 1\ntimeot = 3",
            "line 10, stage 2 (c), timeot: unknown key 'timeot'; did you mean 'timeout'?",
        ),
        (HEAD + STAGE.replace("[stage]", "[stages]"), "line 3, stages: unknown key 'stages'; did"),
        (HEAD + STAGE.replace("forward", "foward"), "unknown check 'foward'; did you mean 'forw"),
        (HEAD + STAGE + "[stage.matrix]\nthread = [1]", "line 7, stage 1 (smoke), matrix, thread"),
        (HEAD + STAGE + "matrix = { threads = [] }", "one or more values"),
        (HEAD + STAGE + "matrix = { threads = [1, 0] }", "threads 2: expected a whole number"),
        (HEAD + STAGE + 'timeout = "60"', "line 6, stage 1 (smoke), timeout: expected a number"),
        (HEAD + STAGE + "threads = true", "expected a whole number of at least 1, found true"),
        (HEAD + STAGE + "threads = 1.5", "expected a whole number"),
        (HEAD + STAGE + 'max-memory = "lots"', "line 6, stage 1 (smoke), max-memory: max_memory"),
        (HEAD + STAGE + "seed = inf", "expected a whole number"),
        (HEAD + STAGE + "rtol = inf", "expected a finite number"),
        ('// nightly\n{"version": 1}', "not valid JSON"),
        (HEAD + STAGE + 'optional = "no"', "expected true or false"),
        (HEAD + STAGE + 'runtime = "onnxruntme"', "did you mean 'onnxruntime'?"),
        (HEAD + STAGE + 'precision = "flaot16"', "did you mean 'float16'?"),
        (HEAD + STAGE + "ranges = { x = [2, 1] }", "expected [low, high]"),
        (HEAD + STAGE + 'skip = { "models/conv.irt" = " " }', "expected the reason for the skip"),
        (HEAD + STAGE + 'skip = ["models/conv.irt"]', '"model" = "reason"'),
        (HEAD + STAGE + 'tags = "a,b"', "one tag to a string"),
        (HEAD + STAGE + STAGE, "line 7, stage 2 (smoke): an earlier stage is also called 'smoke'"),
        (HEAD + STAGE.replace("forward", "diff"), "a diff check needs the key 'candidate'"),
        (HEAD + STAGE.replace("forward", "pass") + 'pass = "canonicalise"', "'canonicalize'?"),
        (HEAD + STAGE.replace("forward", "pass") + 'pass = "fuze"', "did you mean 'fuse'?"),
        (HEAD + STAGE + "seed = 1\noptions = { seed = 2 }", "'seed' is already set"),
        (HEAD + STAGE + "options = { sead = 2 }", "options, sead: unknown key 'sead'; did you"),
        (HEAD + COMMAND + 'command = "tool {model}"', "no shell line"),
        (HEAD + COMMAND + 'command = ["tool", "{modle}"]', "did you mean 'model'?"),
        (HEAD + COMMAND + 'command = ["tool", "{threads}"]', "does not set 'threads'"),
        (HEAD + '[[stage]]\ncheck = "forward"', "line 4, stage 1: the key 'name' is missing"),
        ("version = 1\n" + STAGE, "there are no models"),
        (HEAD, "there is no stage"),
        ("", "'version' is missing"),
        ("version = 2\nnovelty = 1", "has version 2, and this irtest reads 1; upgrade"),
        (HEAD + "[[stage]\n", "not valid TOML: Expected ']]'"),
        ('{"version": 1,}', "not valid JSON"),
        ('{"version": 1, "version": 1}', "'version' stands twice"),
        ('{"version": 1,\n "stage": [\n{"name": "s",\n"chek": 1}]}', "line 4, stage 1 (s), chek"),
    ],
)
def test_an_error_says_where_and_what(read, text, message):
    with pytest.raises(irtest.Error, match=r"suite\.toml") as caught:
        read(text)
    assert message in str(caught.value)


def test_tags_select_and_a_mistyped_one_is_refused(read):
    nightly = STAGE.replace("smoke", "full") + 'tags = ["nightly"]\n'
    items = read(HEAD + STAGE + 'tags = ["quick"]\n' + nightly + STAGE.replace("smoke", "x")).items
    assert {item.stage.name for item in select(items, ["quick", "nightly"], [])} == {
        "smoke",
        "full",
    }
    with pytest.raises(irtest.Error, match="unknown tag 'quik'; did you mean 'quick'"):
        select(items, ["nightly", "quik"], [])
    with pytest.raises(irtest.Error, match="none of these stages"):
        select(items, ["quick"], ["full"])
