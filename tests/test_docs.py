"""Runs each page's examples, top down, in a folder that holds a copy of `examples/`.

A `python` block is run, and pytest then runs the tests that it defined. It is also saved, if its
first line is a comment with a file's name. In a `console` block, each command must print the lines
below it, where `...` stands for anything.
"""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urlsplit

import pytest

import irtest
from irtest.cli import commands, main
from irtest.ir import verify
from irtest.testing.monitor.accepted import read_accepted
from irtest.testing.suite.disabled import read_disabled
from irtest.testing.suite.plan import read_suite
from tests.markdown import PAGES, ROOT, anchors, blocks, links

RUN = ("python", "console")
SHOWN = ("", "diff", "json", "sh", "text", "yaml")
TAKES_SECONDS = re.compile(
    r"import .*\b(torch|keras|tensorflow)\b|from tvm|\$ (irtest fuzz|pytest)"
)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    return blocks(page, *RUN)


def pages_with_examples():
    for page in filter(examples, PAGES):
        slow = any(TAKES_SECONDS.search(block.content) for block in examples(page))
        yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] * slow)


def every_block(language):
    found = [(page, block) for page in PAGES for block in blocks(page, language)]
    ids = [f"{page.name}:{block.map[0] + 1}" for page, block in found]
    return pytest.mark.parametrize("text", [block.content for _, block in found], ids=ids)


def run_python(page, block, module):
    if named := re.match(r"# (\w+\.py)\n", block.content):
        Path(named[1]).write_text(block.content, "utf-8")
    # TVMScript reads its source from a file. The lines keep the page's numbers.
    source = Path(f"{page.stem}-{block.map[0]}.py").resolve()
    source.write_text("\n" * (block.map[0] + 1) + block.content, "utf-8")
    module.__file__ = str(source)
    exec(compile(source.read_bytes(), source, "exec"), vars(module))
    if tests := re.findall(r"^(?:def|class) ([tT]est\w+)", block.content, re.MULTILINE):
        file = Path(f"test_{re.sub(r'[^a-z]', '_', page.stem.lower())}_{block.map[0]}.py")
        file.write_text(f"from {module.__name__} import {', '.join(tests)}\n")
        # A page's snapshots are not stored, so each is written and then compared.
        for more in [["--irtest-update"]] * ("graph_snapshot" in block.content) + [[]]:
            assert pytest.main([str(file), "--rootdir=.", "--assert=plain", "-q", *more]) == 0


def run_pytest(arguments):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments], capture_output=True, text=True
    )
    print(done.stdout)
    return done.returncode


def run_console(block, capsys):
    before, *entries = re.split(r"^\$ ", block.content.replace("\\\n", ""), flags=re.MULTILINE)
    assert entries and not before, "a console block starts with a command"
    for entry in entries:
        command, _, expected = entry.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        assert program in ("irtest", "pytest")
        capsys.readouterr()
        code = main(arguments) if program == "irtest" else run_pytest(arguments)
        out, err = capsys.readouterr()
        printed = err if code == 2 else out
        assert code == 0 or expected, f"{command}\n{out}{err}"
        matches = doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS)
        assert matches or not expected, f"{command}\n{out}{err}"


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The namespace that a page's blocks share."""
    unwanted = shutil.ignore_patterns("irtest-artifacts")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=unwanted)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "page", ModuleType("page"))
    yield sys.modules["page"]
    # Two pages may save files of one name.
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples_run(page, module, capsys):
    for block in examples(page):
        if block.info == "python":
            run_python(page, block, module)
        else:
            run_console(block, capsys)


@every_page
def test_no_example_hides_under_another_label(page):
    for block in blocks(page):
        assert block.info in (*RUN, "irt", "toml", *SHOWN), f"line {block.map[0] + 1}"
        if block.info in SHOWN:
            assert not re.search(r"^(\$ irtest|import irtest|>>>)", block.content, re.MULTILINE)


@every_page
def test_commands_that_are_only_shown_have_those_flags(page):
    for block in blocks(page, "", "sh", "yaml"):
        joined = re.sub(r"\\?\n +(?=--)", " ", block.content)
        for name, rest in re.findall(r"^ *irtest ([a-z]+) ([^|\n]*)", joined, re.MULTILINE):
            flags = {flag for param in commands.commands[name].params for flag in param.opts}
            assert set(re.findall(r"(?<= )--[\w-]+", f" {rest}")) <= flags


@every_block("irt")
def test_text_form_is_well_formed(text):
    verify(irtest.parse(text))


@every_block("toml")
def test_toml_is_read_as_what_it_is(text, tmp_path):
    keys, file = tomllib.loads(text), tmp_path / "example.toml"
    if "stage" in keys:
        top = "" if "version" in keys else 'version = 1\nmodels = ["model.onnx"]\n'
        file.write_text(top + text, "utf-8")
        assert len({item.stage.name for item in read_suite(file).items}) == len(keys["stage"])
    elif "accepted" in keys:
        file.write_text(text, "utf-8")
        assert len(read_accepted(file)) == len(keys["accepted"])
    elif "disabled" in keys:
        file.write_text(text, "utf-8")
        assert len(read_disabled(file)) == len(keys["disabled"])
    else:
        assert keys.keys() <= {"project", "tool"}, "expected a part of a pyproject.toml"


@every_page
def test_links_lead_somewhere(page):
    broken = []
    for link in map(urlsplit, links(page)):
        target = (page.parent / unquote(link.path)).resolve() if link.path else page
        if not link.scheme and not (
            target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))
        ):
            broken.append(link.geturl())
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0]]
    for page in reached:
        targets = {(page.parent / urlsplit(link).path).resolve() for link in links(page)}
        reached += targets.intersection(PAGES).difference(reached)
    assert [page.name for page in PAGES if page not in reached] == []


def test_nothing_tells_users_to_install_by_a_name_that_we_do_not_own():
    source = [
        path for top in ("irtest", "frontends", "codegen") for path in (ROOT / top).rglob("*.py")
    ]
    by_name = re.compile(r"""pip install (-\S+ )*\\?["']?irtest\b|irtest\[\w+\]""")
    assert [path for path in (*PAGES, *source) if by_name.search(path.read_text("utf-8"))] == []
