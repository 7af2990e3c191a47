import os
import subprocess
import sys

import pytest

from tests.testing.suite.support import ABS, ALIASED, RELU, write


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Runs pytest in a process of its own, on a folder that holds three models."""
    write(tmp_path, {"pytest.ini": "", "relu.irt": RELU, "alias.irt": ALIASED, "abs.irt": ABS})
    monkeypatch.chdir(tmp_path)
    variables = {name: value for name, value in os.environ.items() if "PYTEST" not in name}

    def run(*arguments, plugins=()):
        """By its entry point if `plugins` is None. Loading all others costs a second."""
        names = () if plugins is None else ("irtest", *plugins)
        chosen = ["--disable-plugin-autoload", *(f"-p{name}" for name in names)] if names else []
        return subprocess.run(
            [sys.executable, "-m", "pytest", *chosen, *arguments],
            env=variables | {"COLUMNS": "200"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )

    return run
