"""A progress bar that appears on a terminal once the work has taken a second."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, TextIO

from irtest.views.terminal import is_terminal, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 1.0


class _Bar:
    """A timer opens it, so that it also shows during one long step that reports nothing."""

    def __init__(self, stage: str, stream: TextIO) -> None:
        self._stream = stream
        self._began = time.monotonic()
        self._latest = (stage, 0, 0)
        self._lock = threading.Lock()
        self._display: Progress | None = None
        self.timer = threading.Timer(_PATIENCE_SECONDS, self._open)
        self.timer.daemon = True

    def update(self, stage: str, done: int, total: int) -> None:
        with self._lock:
            changed = (stage, total) != self._latest[::2]
            self._latest = stage, done, total
            if self._display is not None:
                self._show(self._display, changed)

    def close(self) -> None:
        self.timer.cancel()
        if self.timer.is_alive():
            self.timer.join()
        if self._display is not None:
            self._display.stop()

    def _open(self) -> None:
        from rich import progress
        from rich.console import Console

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(file=self._stream),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            get_time=time.monotonic,
        )
        with self._lock:
            self._show(display, changed=True)
            display.start()
            self._display = display

    def _show(self, display: Progress, changed: bool) -> None:
        stage, done, total = self._latest
        if changed:
            for task_id in display.task_ids:
                display.remove_task(task_id)
            display.add_task(printable(stage), total=total or None)
            display.tasks[0].start_time = self._began
        display.update(display.task_ids[0], completed=done)


@contextmanager
def working(stage: str, bar: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """The slow part of a command; gives the function that hears of its progress.

    What users' code prints meanwhile goes to stderr, since stdout is for the answer.
    """
    shown = _Bar(stage, sys.stderr)
    try:
        if bar and is_terminal(sys.stderr):
            shown.timer.start()
        with redirect_stdout(sys.stderr):
            yield shown.update
    finally:
        shown.close()
