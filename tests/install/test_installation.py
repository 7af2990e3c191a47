"""irtest as users install it: into an empty environment, with no extras, run from elsewhere."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distributions
from pathlib import Path

import pytest

import irtest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]

# Python runs sitecustomize.py in every process, so the workers lack these too.
WITHOUT_FORK = """\
import os

for name in ("fork", "forkpty"):
    vars(os).pop(name, None)
"""

FAULTY_PASS = """\
def relu_is_abs(model):
    for node in model.graph.node:
        if node.op_type == "Relu":
            node.op_type = "Abs"
    return model
"""


def run(*command, exit_code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == exit_code, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that nothing that git ignores can help."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "The working tree"]):
        run("git", *author, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def built(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


class Machine:
    """A new environment, and a user's project that has folders named like two of ours."""

    def __init__(self, folder, *requirements):
        venv.create(home := folder / "environment")
        paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
        self.scripts, self.packages = Path(paths["scripts"]), Path(paths["purelib"])
        install = [sys.executable, "-m", "pip", "--python", home, "install", "--no-compile"]
        run(*install, *requirements, cwd=folder)

        self.project = shutil.copytree(
            ROOT / "examples", folder / "project", ignore=shutil.ignore_patterns("irtest-artifacts")
        )
        for name in ("frontends", "codegen"):
            (self.project / name).mkdir()
            (self.project / name / "__init__.py").write_text("raise SystemExit('the wrong one')")
        (self.project / "sitecustomize.py").write_text(WITHOUT_FORK)
        (self.project / "my_passes.py").write_text(FAULTY_PASS)

    def run(self, line, exit_code=0):
        program, *arguments = line.split()
        # Only what is imported gets compiled, and only once.
        variables = {**os.environ, "PYTHONPATH": str(self.project), "PYTHONDONTWRITEBYTECODE": ""}
        command = [self.scripts / program, *arguments]
        return run(*command, exit_code=exit_code, cwd=self.project, env=variables)


def assert_only_irtest_landed(machine):
    (installed,) = distributions(name="irtest", path=[str(machine.packages)])
    tops = {file.parts[0] for file in installed.files}
    assert tops == {"irtest", f"irtest-{irtest.__version__}.dist-info", ".."}
    assert [file.stem for file in installed.files if file.parts[0] == ".."] == ["irtest"]
    assert (machine.packages / "irtest" / "py.typed").exists()
    extras = ("onnxruntime", "torch", "tensorflow", "tvm", "distributed", "hypothesis")
    assert [name for name in extras if (machine.packages / name).exists()] == []


def assert_diff_and_roundtrip_work(machine):
    assert machine.run("irtest --version") == f"irtest {irtest.__version__}\n"
    assert "tested" in machine.run("irtest diff tested/a.onnxtxt tested/b.onnxtxt")
    fault = "irtest diff fault/a.onnxtxt fault/b.onnxtxt --html page.html"
    assert "DIFFERENT" in machine.run(fault, exit_code=1)
    page = (machine.project / "page.html").read_text("utf-8")
    assert "<svg" in page and "<style" in page
    for via in ("builder", "onnx"):
        assert "equivalent" in machine.run(f"irtest roundtrip proved/a.onnxtxt --via {via}").lower()


def assert_the_rest_works_without_fork(machine):
    machine.run("python -c __import__('os').fork", exit_code=1)
    assert "PASSED" in machine.run("irtest gradcheck suite/models/dense.onnxtxt")
    fuzz = "irtest fuzz my_passes.py:relu_is_abs --format onnx --cases 30 --jobs 2 --out found"
    assert "1 finding" in machine.run(fuzz, exit_code=1)
    assert "1 failed" in machine.run("pytest found", exit_code=1)
    suite = machine.run("irtest suite suite/suite.toml --tags quick --html suite.html")
    assert "4 passed" in suite and "2 skipped" in suite
    assert "smoke/forward" in (machine.project / "suite.html").read_text("utf-8")


def test_from_a_wheel(built, tmp_path):
    machine = Machine(tmp_path, built["wheel"])
    assert_only_irtest_landed(machine)
    assert_diff_and_roundtrip_work(machine)
    assert_the_rest_works_without_fork(machine)


def test_from_an_sdist(built, tmp_path):
    machine = Machine(tmp_path, built["sdist"])
    assert_only_irtest_landed(machine)
    assert_diff_and_roundtrip_work(machine)


def test_from_a_git_url(repository, tmp_path):
    machine = Machine(tmp_path, f"git+{repository.as_uri()}")
    assert_only_irtest_landed(machine)
    assert_diff_and_roundtrip_work(machine)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the oldest releases have no wheels for it")
def test_with_every_dependency_at_its_lower_bound(built, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert all(">=" in requirement for requirement in project["dependencies"])
    oldest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    machine = Machine(tmp_path, built["wheel"], *oldest)
    assert_diff_and_roundtrip_work(machine)
    assert_the_rest_works_without_fork(machine)
