"""Whether this machine lacks something that an optional stage needs."""

from __future__ import annotations

import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

from irtest.io.model_files import identify
from irtest.ir import CannotRun, Error, parse
from irtest.testing.suite.plan import ItemJob


def what_is_absent(job: ItemJob) -> str | None:
    """Only absence counts. A model that is there but broken has to fail."""
    if job.check == "command":
        program = job.settings["command"][0]
        if shutil.which(program) is None and not Path(program).exists():
            return f"the program {program!r} is not installed"
        return None if job.model is None else _missing_file(job.model)
    assert job.model is not None
    companions = [job.settings[key] for key in ("candidate", "inputs") if key in job.settings]
    for path in (job.model, *(job.folder / name for name in companions)):
        if reason := _missing_file(path) or _missing_framework(path):
            return reason
    if job.settings.get("via") == "torch" and find_spec("torch") is None:
        return "torch is not installed"
    return _missing_runtime(job.settings.get("runtime", "numpy"))


def _missing_file(path: Path) -> str | None:
    file = re.sub(r"(?i)(?<=\.py):[^:/\\]*$", "", os.fspath(path))
    return None if Path(file).exists() else f"there is no file {file}"


def _missing_framework(path: Path) -> str | None:
    framework = identify(path).reader
    problem = f"{path.name} needs {framework}, which is not installed"
    return None if find_spec(framework) else problem


def _missing_runtime(runtime: str) -> str | None:
    from irtest.codegen import runtimes

    name = runtime.partition(":")[0]
    try:
        runtimes.find_runtime(name)
        if name in runtimes.BUILT_IN:
            # Ours look for their library and their device only when they are given a model.
            runtimes.compile(parse("def main(x: f32[1]):\n    return relu(x)"), runtime)
    except Error as error:
        return None if _is_broken(error) else f"the runtime {runtime} is absent: {error}"
    return None


def _is_broken(error: Error) -> bool:
    """Whether a runtime is installed and fails to load. `CannotRun` means it has no device."""
    is_absent = isinstance(error.__context__, ModuleNotFoundError | None)
    return not is_absent and not isinstance(error, CannotRun)
