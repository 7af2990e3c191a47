"""What is installed, and what is imported."""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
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


def test_the_package_list_is_complete():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for package, folder in build["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert sorted(build["packages"]) == sorted(found)
    assert {name.partition(".")[0] for name in found} == {"irtest"}


def test_comparing_two_onnx_files_imports_no_framework():
    pair = ROOT / "tests" / "pairs" / "softmax-fused"
    imported = imported_by("diff", pair / "a.onnxtxt", pair / "b.onnxtxt")
    assert "onnx" in imported
    assert not imported & FRAMEWORKS


def test_help_imports_nothing_heavy():
    imported = imported_by("diff", "--help")
    assert "click" in imported
    assert not imported & {"numpy", "onnx", "rich", "scipy", "networkx"}
