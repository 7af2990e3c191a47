"""A second opinion on an ONNX finding, from onnxruntime with its optimisations off."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import numpy as np
from attrs import frozen

from irtest.compare import ordinary_inputs
from irtest.frontends import load
from irtest.frontends.onnx.sessions import open_session
from irtest.fuzz.models import unpacked
from irtest.fuzz.outcomes import DROPPED_INPUTS, Failure
from irtest.ir.dtypes import Array


@frozen
class Opinion:
    confirmed: bool | None
    """`None` where onnxruntime cannot tell."""
    detail: str

    def __str__(self) -> str:
        stance = {True: "confirms it", False: "does not confirm it", None: "cannot tell"}
        return f"onnxruntime {stance[self.confirmed]}: {self.detail}"


def second_opinion(a: Any, failure: Failure) -> Opinion | None:
    """`None` if onnxruntime is not installed."""
    if find_spec("onnxruntime") is None:
        return None
    try:
        inputs = failure.witness or ordinary_inputs(load(a))
        expected = _run(a, inputs)
    except Exception as error:
        return Opinion(None, f"it cannot run a ({_brief(error)})")
    if failure.result is None:
        return Opinion(True, "it runs a, so the pass was given a sound model")
    b = unpacked(failure.result)
    if not isinstance(b, dict) and failure.site == DROPPED_INPUTS:
        return _on_dropped_inputs(b, inputs)
    try:
        found = b if isinstance(b, dict) else _run(b, inputs)
    except Exception as error:
        guilty = None if _lacks_kernel(error) else True
        return Opinion(guilty, f"it runs a, but not b ({_brief(error)})")
    return _compare(expected, found, failure)


def runs_in_onnxruntime(a: Any, b: Any) -> bool | None:
    """Whether b runs on an input that a runs on; `None` where onnxruntime cannot tell."""
    try:
        inputs = ordinary_inputs(load(a))
        _run(a, inputs)
    except Exception:
        return None
    try:
        return bool(_run(b, inputs))
    except Exception as error:
        return None if _lacks_kernel(error) else False


def accepted_by_onnxruntime(model: Any, inputs: dict[str, Array]) -> bool:
    """False also where it is not installed."""
    try:
        return bool(_run(model, inputs))
    except Exception:
        return False


def _lacks_kernel(error: Exception) -> bool:
    """A missing kernel is a limit of onnxruntime, and no fault of the model."""
    return type(error).__name__ == "NotImplemented"


def _on_dropped_inputs(b: Any, inputs: dict[str, Array]) -> Opinion:
    try:
        open_session(b.SerializeToString()).run(None, inputs)
    except Exception as error:
        return Opinion(True, f"b refuses the inputs of a ({_brief(error)})")
    return Opinion(False, "b takes the inputs of a")


def _run(model: Any, inputs: dict[str, Array]) -> dict[str, Array]:
    session = open_session(model.SerializeToString())
    names = [item.name for item in session.get_inputs()]
    by_name = inputs.keys() >= set(names)
    if by_name:
        names += [x.name for x in session.get_overridable_initializers() if x.name in inputs]
    feed = {name: inputs[name] for name in names} if by_name else zip(names, inputs.values())  # noqa: B905
    outputs = [item.name for item in session.get_outputs()]
    return dict(zip(outputs, map(np.asarray, session.run(outputs, dict(feed))), strict=True))


def _compare(expected: dict[str, Array], found: dict[str, Array], failure: Failure) -> Opinion:
    if len(expected) != len(found):
        return Opinion(True, f"a has {len(expected)} outputs and b has {len(found)}")
    if expected.keys() != found.keys():
        found = dict(zip(expected, found.values(), strict=True))
    for name, p in expected.items():
        q = found[name]
        if (p.dtype, p.shape) != (q.dtype, q.shape):
            types = f"{p.dtype}{list(p.shape)} in a and {q.dtype}{list(q.shape)} in b"
            return Opinion(True, f"{name} is {types}")
    if failure.spot is None:
        differing = (name for name, p in expected.items() if not _close(p, found[name]))
        output = next(differing, None)
        return Opinion(output is not None, f"{output} differs" if output else "b runs and agrees")
    name, index, gap = failure.spot
    p, q = expected[name][index].item(), found[name][index].item()
    # Our gap is beyond rounding, so onnxruntime confirms it by showing at least half of it.
    differs = np.isfinite(p) and (not np.isfinite(q) or abs(p - q) >= gap / 2 > 0)
    style = ".9g" if isinstance(p, float) else ""
    return Opinion(bool(differs), f"{name}{list(index)} is {p:{style}} in a and {q:{style}} in b")


def _close(p: Array, q: Array) -> bool:
    if p.dtype.kind != "f":
        return bool(np.array_equal(p, q))
    finite = np.isfinite(p)
    return bool(np.allclose(p[finite], q[finite], rtol=1e-2, atol=1e-3))


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
