"""`diff`: compares two models forwards and then, if asked, backwards."""

from __future__ import annotations

from typing import Any

from attrs import evolve

from irtest.base import deadline
from irtest.base.watching import watched
from irtest.compare import Options, Report, compare_models
from irtest.ir import limits
from irtest.ir.structure import StructuralDiff

_UNKNOWN = StructuralDiff(False, "not known", "not known")


@watched
def diff(a: Any, b: Any, **options: Any) -> Report:
    """Compare the candidate `b` with the reference `a`, by structure and by meaning.

    Both are anything that `load` takes; `b` may also be a callable on arrays, or the path of an
    .npz of recorded outputs. The options are `example_inputs`, `inputs`, `dims`, `ranges`,
    `nonfinite`, `rtol`, `atol`, `min_cosine`, `trials`, `seed`, `runtime`, `map`, `only`,
    `grad`, `timeout`, and the limits `max_nesting`, `max_trips`, `max_elements` and `max_memory`.
    """
    settings = Options.of(options)
    with limits.applied(**settings.limits), deadline.after(settings.timeout):
        known = None
        try:
            compared = compare_models(a, b, settings)
            if not settings.grad or (known := compared.report).verdict != "equivalent":
                return compared.report
            from irtest.gradients.compare.models import compare_gradients

            return compare_gradients((a, b), compared, settings)
        except MemoryError as error:
            raise limits.out_of_memory("the comparison") from error
        except deadline.OutOfTime as error:
            if known is None:
                reason = f"{error}, before any trial; raise {error.flag}"
                return Report("inconclusive", None, reason, _UNKNOWN)
            reason = f"the outputs agree, but for the gradients {error}; raise {error.flag}"
            return evolve(known, verdict="inconclusive", evidence=None, reason=reason)
