"""The `irtest` command. Each command imports what it needs as it runs, so that help is instant."""

from __future__ import annotations

import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from irtest import __version__
from irtest.base.errors import Error
from irtest.cli import (
    diff,
    emit,
    fuzz,
    gradcheck,
    opt,
    precision,
    reduce,
    roundtrip,
    run,
    show,
    suite,
)
from irtest.cli.flags import with_limits
from irtest.views.terminal import printable_lines

TROUBLE = 2
# What a shell reports for a program that SIGINT or SIGPIPE has ended.
INTERRUPTED = 130
PIPE_CLOSED = 141

_DEBUG = click.Option(
    ["--debug"], is_flag=True, expose_value=False, help="Show the traceback of an error."
)


@click.group(
    commands=[
        *map(with_limits, (diff.diff, show.show, run.run, emit.emit, opt.opt)),
        *map(with_limits, (roundtrip.roundtrip, gradcheck.gradcheck, precision.precision)),
        fuzz.fuzz,
        reduce.reduce,
        suite.suite,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    params=[_DEBUG],
)
@click.version_option(__version__, message="irtest %(version)s")
def commands() -> None:
    """Tell whether two tensor graphs compute the same function.

    A model is an ONNX file, an .irt file, a .pt2 file, a TensorFlow or Keras file or folder, or
    FILE.py:NAME for one that is built in Python.

    \b
    Example:
      irtest diff model.onnx optimised.onnx
    """


# `--debug` may stand after a command's name as well as before it.
for _command in commands.commands.values():
    _command.params.append(_DEBUG)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit code.

    Click's own `main` exits 1 on Ctrl-C and on a closed pipe, and here 1 means `different`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with _noting_interrupts() as interrupts:
        try:
            return _answer(list(sys.argv[1:] if arguments is None else arguments), interrupts)
        except (KeyboardInterrupt, click.Abort):
            return INTERRUPTED
        except BrokenPipeError:
            return PIPE_CLOSED
        except OSError:
            # Not even the message could be written.
            return TROUBLE
        finally:
            _drop_unwritable_output()


def _answer(arguments: list[str], interrupts: Sequence[int]) -> int:
    try:
        code = _dispatch(arguments)
        if sys.stdout is not None:
            sys.stdout.flush()
    except (KeyboardInterrupt, click.Abort, BrokenPipeError):
        raise
    except BaseException as error:
        if interrupts:
            return INTERRUPTED
        # Users' code runs here too, and not even its `sys.exit(0)` may pass for a verdict.
        if isinstance(error, click.ClickException):
            error.show()
        else:
            if "--debug" in arguments:
                traceback.print_exc()
            click.echo(f"irtest: {printable_lines(_explain(error))}", err=True)
        return TROUBLE
    return INTERRUPTED if interrupts else code


@contextmanager
def _noting_interrupts() -> Iterator[list[int]]:
    """Records each Ctrl-C, since an interrupted library often raises another error in its place."""
    interrupts: list[int] = []

    def note(number: int, _: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not usual or threading.current_thread() is not threading.main_thread():
        yield interrupts
        return
    signal.signal(signal.SIGINT, note)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _dispatch(arguments: list[str]) -> int:
    try:
        with commands.make_context("irtest", list(arguments)) as context:
            return commands.invoke(context) or 0
    except click.exceptions.Exit as finished:
        return finished.exit_code


def _explain(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "the machine ran out of memory before --max-memory was reached; try a smaller --dim"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"internal error: {type(error).__name__}: {error}\nRun with --debug for the traceback."


def _drop_unwritable_output() -> None:
    """Python flushes once more as it exits, and would complain and change the exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
