"""Shows how far slow work is: as a bar on a terminal, and as a line now and then in a log."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import TextIO

from irtest.views.terminal import is_terminal, printable

_PATIENCE_SECONDS, _FRAME_SECONDS = 1.0, 0.1
_LINE_SECONDS = 30.0


@contextmanager
def working(stage: str, bar: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """The slow part of a command; gives the function that hears of its progress.

    What users' code prints meanwhile goes to stderr, since stdout is for the answer.
    """
    latest, finished = deque([(stage, 0, 0)], maxlen=1), threading.Event()
    with ExitStack() as stack:
        if bar:
            # A thread draws it, so that it also shows during one long step that reports nothing.
            thread = threading.Thread(
                target=_draw if is_terminal(sys.stderr) else _log,
                args=(latest, finished, sys.stderr),
                daemon=True,
            )
            thread.start()
            stack.callback(thread.join)
            stack.callback(finished.set)
        stack.enter_context(redirect_stdout(sys.stderr))
        yield lambda *step: latest.append(step)


def _log(latest: deque[tuple[str, int, int]], finished: threading.Event, stream: TextIO) -> None:
    began = time.monotonic()
    while not finished.wait(_LINE_SECONDS):
        stage, done, total = latest[0]
        share = f", {done / total:.0%}" if total else ""
        with suppress(OSError, ValueError):
            print(
                f"irtest: {printable(stage)}{share}, after {time.monotonic() - began:.0f} s",
                file=stream,
                flush=True,
            )


def _draw(latest: deque[tuple[str, int, int]], finished: threading.Event, stream: TextIO) -> None:
    began = time.monotonic()
    if finished.wait(_PATIENCE_SECONDS):
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(file=stream),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        get_time=time.monotonic,
    ) as display:
        display.add_task("", total=None)
        (task,) = display.tasks
        task.start_time = began
        while not finished.wait(_FRAME_SECONDS):
            stage, done, total = latest[0]
            task.description, task.completed, task.total = printable(stage), done, total or None
            display.refresh()
