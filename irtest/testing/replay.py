"""The shell command that repeats a finding."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from irtest.compare.options import dim_text
from irtest.compare.runners import is_recording
from irtest.ir import limits

_SUGGESTED_FILE = "witness.npz"


def replay_line(a: str, b: str, witness: Path | None, options: Mapping[str, Any]) -> str:
    """With no witness file to replay, the line is the command that would write one."""
    if witness is None:
        words = [*_search(options), *_judgement(options), "--witness", _SUGGESTED_FILE]
        return f"{_command(a, b, words)}  # saves the witness"
    if options.get("inputs") is not None and is_recording(b):
        # Recorded outputs belong to the samples that they were recorded for, all of them.
        return _command(a, b, ["--inputs", str(options["inputs"]), *_judgement(options)])
    return _command(a, b, ["--inputs", str(witness), *_judgement(options)])


def _search(options: Mapping[str, Any]) -> Iterator[str]:
    """The flags that only choose inputs, which a witness replaces."""
    yield from _valued(options, "inputs", "trials")
    for name, (low, high) in (options.get("ranges") or {}).items():
        yield from ("--range", f"{name}={low}:{high}")


def _judgement(options: Mapping[str, Any]) -> Iterator[str]:
    """The flags that decide what is compared, and what counts as a difference."""
    for flag, option in (("--dim", "dims"), ("--map", "map"), ("--op", "ops")):
        for name, value in (options.get(option) or {}).items():
            yield from (flag, f"{name}={dim_text(value)}")
    only = options.get("only") or ()
    for name in [only] if isinstance(only, str) else only:
        yield from ("--only", name)
    yield from (f"--{name}" for name in ("nonfinite", "grad") if options.get(name))
    yield from _valued(options, "rtol", "atol", "min_cosine", "seed", "runtime", *limits.NAMES)


def _valued(options: Mapping[str, Any], *names: str) -> Iterator[str]:
    for name in names:
        if options.get(name) is not None:
            yield from (f"--{name.replace('_', '-')}", str(options[name]))


def _command(a: str, b: str, flags: list[str]) -> str:
    models = [f"./{model}" if model.startswith("-") else model for model in (a, b)]
    return " ".join(map(_quoted, ["irtest", "diff", *models, *flags]))


def _quoted(word: str) -> str:
    """A control character is never printed raw, so the shell has to get it as an escape."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}"
        for byte in os.fsencode(word)
    )
    return f"$'{''.join(escaped)}'"
