"""The shape of the source tree."""

import ast
from collections import Counter
from importlib import import_module

import pytest

from tests.markdown import ROOT

SOURCE = [path for top in ("irtest", "frontends", "codegen") for path in (ROOT / top).rglob("*.py")]


def test_no_folder_is_too_full_to_read():
    counts = Counter(path.parent for path in SOURCE)
    assert [folder for folder, count in counts.items() if count > 30] == []


def test_no_module_of_ours_is_imported_by_a_string():
    """import-linter would not see it. These import other people's code, or a lazy export."""
    by_string = {path.name for path in SOURCE if "import_module(" in path.read_text("utf-8")}
    others = {"adapters.py", "catalog.py", "fast_import.py", "model_adapters.py", "targets.py"}
    assert by_string == others | {"caches.py", "lazy.py", "worker.py"}


@pytest.mark.parametrize("name", ["irtest", "irtest.passes", "irtest.testing", "irtest.fuzz"])
def test_each_lazy_export_is_also_an_import_that_the_linter_sees(name):
    package = import_module(name)
    tree = ast.parse(ROOT.joinpath(*name.split("."), "__init__.py").read_text("utf-8"))
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    seen = {node.module: {alias.name for alias in node.names} for node in block.body}
    lazy = {f"{name}.{home}": set(names.split()) for home, names in package._HOMES.items()}
    assert seen == lazy
    assert set(package.__all__) == set().union(*seen.values())
