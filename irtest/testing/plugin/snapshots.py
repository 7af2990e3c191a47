"""`graph_snapshot`: a graph against the one that was stored for its test, by meaning."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

from irtest.compare import Options, Report
from irtest.comparison import diff
from irtest.frontends import load
from irtest.io.reading import read_text
from irtest.ir import Module, files
from irtest.testing.artifacts import distinct_slug, make_folder, slug
from irtest.testing.assertions import CheckFailed
from irtest.testing.plugin.watch import UPDATED

FOLDER = "snapshots"

_HINT = "pytest --irtest-update"


class GraphSnapshot:
    def __init__(self, test: pytest.Item) -> None:
        self._test = test
        self._unnamed = 0

    def __call__(self, model: Any, name: str | None = None, **options: Any) -> Report:
        """Fail unless `model` computes what the stored graph does. The options are `diff`'s."""
        examples, path = Options.of(options).example_inputs, self._path(name)
        if self._test.config.getoption("irtest_update"):
            _store(load(model, examples), path)
            self._test.stash.setdefault(UPDATED, []).append(str(path))
        elif not path.exists():
            raise CheckFailed(f"there is no snapshot {path}; write it with {_HINT}")
        report = diff(path, model, **options)
        if report.verdict != "equivalent":
            lost = report.verdict == "different"
            problem = "differs from" if lost else "could not be shown equivalent to"
            raise CheckFailed(
                f"the graph {problem} its snapshot {path}\n{report}\n"
                f"If the change is meant, run {_HINT}",
                report,
            )
        return report

    def _path(self, name: str | None) -> Path:
        if name is None:
            self._unnamed += 1
        test = self._test
        classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
        function, _, parameters = test.name.removesuffix("]").partition("[")
        stem = ".".join([*classes, function])
        stem += f"-{_file_name(parameters)}" if test.name != function else ""
        # `@` and `+` stand in no other part, so no two snapshots share a file.
        if name is not None:
            stem += f"@{_file_name(name)}"
        elif self._unnamed > 1:
            stem += f"+{self._unnamed}"
        return test.path.parent / FOLDER / test.path.stem / f"{stem}{files.SUFFIX}"


def _file_name(text: str) -> str:
    """Texts that differ only in punctuation, or in case, still get different files."""
    return text if slug(text) == text.lower() else distinct_slug(text)


def _store(module: Module, path: Path) -> None:
    make_folder(path.parent)
    files.write(module, path)
    weights = path.with_name(f"{path.name}.safetensors")
    if weights.name not in read_text(path):
        weights.unlink(missing_ok=True)
