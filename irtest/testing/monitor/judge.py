"""The test's end of the child process, which judges while the test goes on."""

from __future__ import annotations

import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

from irtest.base.errors import Error
from irtest.isolation.process import Crashed, Isolated, TimedOut
from irtest.testing.monitor.rulings import Case, Ruling

# The budget counts the work of runs. This ends a judge that hangs elsewhere.
_PATIENCE, _PER_BUDGET = 120, 10


class Judge:
    def __init__(self) -> None:
        self._process, self._thread = Isolated(_load), ThreadPoolExecutor(1)
        # It starts up while the tests are collected.
        self._thread.submit(self._process.call, id)

    def submit(self, case: Case) -> Future[Ruling]:
        return self._thread.submit(self._rule_on, case)

    def save(self, case: Case, folder: Path) -> list[str]:
        try:
            return self._process.call(_save, case, folder, timeout=_patience(case))
        except (Crashed, TimedOut, Error, OSError) as error:
            return [f"not saved   {error}"]

    def close(self) -> None:
        self._process.close()
        self._thread.shutdown(cancel_futures=True)

    def _rule_on(self, case: Case) -> Ruling:
        try:
            return self._process.call(_rule_on, case, timeout=_patience(case))
        except (Crashed, TimedOut) as error:
            return Ruling("undecided", f"the judge stopped: {error}")
        except Error:
            raise
        except Exception as error:
            return Ruling("undecided", f"irtest crashed: {type(error).__name__}: {error}")


def _patience(case: Case) -> float:
    return _PATIENCE + _PER_BUDGET * case.budget


def definitions() -> bytes:
    """The private ops. Functions go by value, since the child cannot import a `conftest.py`."""
    meanings = getattr(sys.modules.get("irtest.frontends.onnx.private_ops"), "MEANINGS", None)
    if not meanings:
        return b""
    import cloudpickle

    homes = (sys.modules.get(getattr(x, "__module__", "")) for x in meanings.values())
    own = {home for home in homes if home and _is_test_code(home.__name__)}
    for home in own:
        cloudpickle.register_pickle_by_value(home)
    try:
        return cloudpickle.dumps(meanings)
    finally:
        for home in own:
            cloudpickle.unregister_pickle_by_value(home)


def _is_test_code(module: str) -> bool:
    return "test" in module.rpartition(".")[2]


# These run in the child, which alone imports the comparison.


def _load(_: Path) -> ModuleType:
    from irtest.testing.monitor import judging

    return judging


def _rule_on(judging: Any, case: Case) -> Ruling:
    return judging.rule_on(case)


def _save(judging: Any, case: Case, folder: Path) -> list[str]:
    return judging.save(case, folder)
