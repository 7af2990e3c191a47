"""What is installed, and what is imported."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import irtest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
BUILD = PROJECT["tool"]["setuptools"]
EXTRAS = PROJECT["project"]["optional-dependencies"]
IMPORTED_AS = {
    "onnx-ir": "onnx_ir",
    "protobuf": "google",
    "tensorflow-cpu": "tensorflow",
    "apache-tvm": "tvm",
    "apache-tvm-ffi": "tvm_ffi",
    "dask": "distributed",
}
FRAMEWORKS = {"torch", "tensorflow", "keras", "tvm", "tvm_ffi", "onnxruntime"}


def imported_by(*arguments):
    """The top-level packages that a run of the command loads."""
    script = (
        "import sys; from irtest.cli import main; code = main(sys.argv[1:]);"
        "print(*sys.modules, file=sys.stderr); sys.exit(code)"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {name.partition(".")[0] for name in done.stderr.split()}


def imports_in(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def provided_by(requirements):
    found = set()
    for requirement in map(Requirement, requirements):
        if requirement.name == "irtest":
            found.update(*(provided_by(EXTRAS[extra]) for extra in requirement.extras))
        else:
            found.add(IMPORTED_AS.get(requirement.name, requirement.name))
    return found


def test_the_declared_dependencies_are_what_the_product_imports():
    sources = [
        path for folder in BUILD["package-dir"].values() for path in (ROOT / folder).rglob("*.py")
    ]
    imported = {name for path in sources for name in imports_in(path)}
    declared = provided_by(PROJECT["project"]["dependencies"] + EXTRAS["all"])
    assert imported - sys.stdlib_module_names - {"irtest"} == declared


def test_the_version_is_the_same_in_both_places():
    assert PROJECT["project"]["version"] == irtest.__version__


def test_the_strategies_say_that_they_need_hypothesis(monkeypatch):
    from irtest.fuzz.strategies import graphs

    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(irtest.Error, match=r"need Hypothesis.*install.*hypothesis"):
        graphs()


def test_the_package_list_is_complete():
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for package, folder in BUILD["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert sorted(BUILD["packages"]) == sorted(found)
    assert {name.partition(".")[0] for name in found} == {"irtest"}


def test_comparing_two_onnx_files_imports_no_framework():
    pair = ROOT / "tests" / "pairs" / "softmax-fused"
    imported = imported_by("diff", pair / "a.onnxtxt", pair / "b.onnxtxt")
    assert "onnx" in imported
    assert not imported & FRAMEWORKS


def test_help_imports_nothing_heavy():
    imported = imported_by("diff", "--help")
    assert "click" in imported
    assert not imported & {"numpy", "onnx", "rich", "scipy"}
