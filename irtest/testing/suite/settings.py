"""What a stage may set, and which check heeds what."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from irtest.compare.options import Size
from irtest.ir import Error, limits
from irtest.testing.suite.documents import Located

PRECISIONS = {
    **{f"{stem}{bits}": f"float{bits}" for stem in ("float", "fp", "f") for bits in (16, 32, 64)},
    "bfloat16": "bfloat16",
    "bf16": "bfloat16",
}
_A_YEAR = 365 * 24 * 3600


def _seconds(node: Located) -> float:
    # `inf` is a way to say none, but no timer takes it.
    return min(node.number("a number of seconds above 0", lambda x: x > 0), _A_YEAR)


def _tolerance(node: Located) -> float:
    return node.number("a finite number of at least 0", lambda x: 0 <= x < math.inf)


def _interval(node: Located) -> tuple[float, float]:
    ends = node.items()
    if len(ends) != 2 or ends[0].number() > ends[1].number():
        raise node.expected("[low, high]")
    return ends[0].number(), ends[1].number()


def _size(node: Located) -> Size:
    if isinstance(node.value, list) and len(ends := node.items()) == 2:
        return ends[0].whole(), ends[1].whole()
    is_formula = isinstance(node.value, str) and not node.value.strip().isdigit()
    return node.text() if is_formula else node.whole()


def _limit(name: str, node: Located) -> int:
    try:
        return limits.read(name, node.value)
    except Error as error:
        raise node.error(str(error)) from None


def _table_of(read: Callable[[Located], Any], example: str) -> Callable[[Located], dict[str, Any]]:
    return lambda node: {
        name: read(item) for name, item in node.entries(f"a table such as {example}").items()
    }


def _command(node: Located) -> tuple[str, ...]:
    if not isinstance(node.value, list) or not node.value:
        raise node.expected('a list of arguments, such as ["tool", "{model}"], and no shell line')
    return tuple(
        word.value if at and word.value == "" else word.text("an argument in quotes")
        for at, word in enumerate(node.items())
    )


def _passes(node: Located) -> tuple[str, ...]:
    return tuple(name.strip() for text in node.texts() for name in text.split(",") if name.strip())


_OF_DIFF: Mapping[str, Callable[[Located], Any]] = {
    "inputs": Located.text,
    "dims": _table_of(_size, "{ batch = 4 }"),
    "ranges": _table_of(_interval, "{ x = [0, 1] }"),
    "nonfinite": Located.flag,
    "rtol": _tolerance,
    "atol": _tolerance,
    "min_cosine": lambda node: node.number("a number between -1 and 1", lambda x: abs(x) <= 1),
    "trials": Located.whole,
    "seed": Located.whole,
    "runtime": Located.text,
    "map": _table_of(Located.text, '{ x = "input" }'),
    "only": Located.texts,
    "grad": Located.flag,
    **{name: partial(_limit, name) for name in limits.NAMES},
}
DIFF_OPTIONS = tuple(_OF_DIFF)
PASS_OPTIONS = ("idempotent", "must_fire", "indifferent_to_spelling", "keeps_signature")

READERS: Mapping[str, Callable[[Located], Any]] = {
    "prefix": Located.text,
    "precision": lambda node: PRECISIONS[node.choice("precision", PRECISIONS)],
    "threads": lambda node: node.whole(1),
    "timeout": _seconds,
    "reruns": Located.whole,
    **_OF_DIFF,
    "candidate": Located.text,
    "via": Located.text,
    "passes": _passes,
    "format": lambda node: node.choice("format", ("ir", "onnx")),
    **dict.fromkeys(PASS_OPTIONS, Located.flag),
    "wrt": Located.texts,
    "repeats": lambda node: node.whole(1),
    "warmup": Located.whole,
    "command": _command,
}
"""Every setting. A `matrix` may expand any of them."""

SPELLINGS = {
    "name_prefix": "prefix",
    "dim": "dims",
    "range": "ranges",
    **{name.replace("_", "-"): name for name in ("min_cosine", *limits.NAMES)},
    "pass": "passes",
    "b": "candidate",
    "against": "candidate",
}
"""Other names for settings, mostly as the command line has them."""

EVERYWHERE = ("prefix", "precision", "threads", "timeout", "reruns", *limits.NAMES)
_RUNNING = ("runtime", "inputs", "dims", "ranges", "seed")

SETTINGS_BY_CHECK: Mapping[str, tuple[str, ...]] = {
    "forward": (*_RUNNING, "nonfinite"),
    "runtime": DIFF_OPTIONS,
    "diff": (*DIFF_OPTIONS, "candidate"),
    "roundtrip": (*DIFF_OPTIONS, "via", "passes"),
    "pass": (*DIFF_OPTIONS, *PASS_OPTIONS, "passes", "format"),
    "grad": ("inputs", "dims", "ranges", "seed", "rtol", "atol", "wrt"),
    "bench": (*_RUNNING, "repeats", "warmup"),
    "command": ("command",),
}
"""By check, the settings that it heeds beside those of `EVERYWHERE`."""

REQUIRED = {
    "runtime": ("runtime", 'runtime = "onnxruntime"'),
    "diff": ("candidate", 'candidate = "optimised/{name}"'),
    "pass": ("passes", 'passes = ["canonicalize"]'),
    "command": ("command", 'command = ["tool", "{model}"]'),
}
"""By check, the setting that it cannot do without, and an example."""
