"""Where a campaign's tasks run: on this machine, or on a Dask cluster."""

from __future__ import annotations

import os
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from irtest.base.wording import install_hint
from irtest.fuzz.campaign import tasks
from irtest.ir import Error

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2
_SECONDS_WITHOUT_WORKERS = 60


class LocalExecutor:
    """Each thread only waits for its own isolated process."""

    def __init__(self, jobs: int | None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._jobs = jobs or cores or 1
        self.executor: Executor = ThreadPoolExecutor(self._jobs)

    def slots(self) -> int:
        return self._jobs

    def shutdown(self, token: str) -> None:
        tasks.end(token)
        self.executor.shutdown(cancel_futures=True)


class DaskExecutor:
    def __init__(self, address: str, jobs: int | None) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise Error(f"a scheduler needs Dask; {install_hint('dask')}") from None
        connect: Any = Client
        try:
            self._client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._most = address, jobs
        self._threads, self._counted = 0, -float("inf")
        self._staffed = time.monotonic()
        self.executor: Executor = self._client.get_executor(pure=False)

    def slots(self) -> int:
        """Workers may come and go."""
        if (now := time.monotonic()) > self._counted + _RECOUNT_SECONDS:
            try:
                if self._client.status != "running":
                    raise OSError("the connection has closed")
                self._threads, self._counted = sum(self._client.nthreads().values()), now
            except (OSError, RuntimeError) as error:
                raise Error(f"lost the Dask scheduler at {self._address}: {error}") from None
        if self._threads:
            self._staffed = now
        elif now > self._staffed + _SECONDS_WITHOUT_WORKERS:
            raise Error(f"the Dask scheduler at {self._address} has no workers; start some")
        return max(1, min(self._threads, self._most or self._threads))

    def shutdown(self, token: str) -> None:
        with suppress(Exception):
            if self._client.status == "running":
                self._client.run(tasks.end, token, on_error="ignore")
        self._client.close()
