"""A callable or a recording as a black box."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from irtest.compare import runners
from irtest.compare.execution.inspection import BlackBox, Inspectable
from irtest.compare.options import Options
from irtest.compare.proof.interface import Matching
from irtest.compare.proof.miter import inlined
from irtest.ir.signatures import entry


def black_box(b: Any, declared: Sequence[str], matching: Matching, options: Options) -> BlackBox:
    """`declared` are all the outputs of `a`."""
    if isinstance(b, Inspectable):
        return BlackBox(
            runners.calling(b.call, declared, matching, options.map), b.inspect, b.alibi
        )
    if not runners.is_recording(b):
        return BlackBox(runners.calling(b, declared, matching, options.map))
    from irtest.compare.execution.dumps import inspect_dumps

    outputs, dumps = runners.recorded(b, declared, matching, options.map)
    inspect = partial(inspect_dumps, entry(inlined(matching.a)), outputs, dumps)
    return BlackBox(lambda _: outputs, inspect if dumps else None)
