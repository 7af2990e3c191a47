"""The checks on models. Each gives an outcome or a report, or raises."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping
from statistics import median
from typing import Any

import numpy as np

from irtest import codegen, compare, testing
from irtest.arrays.samples import read_samples
from irtest.compare import Options, Report
from irtest.ir import Module
from irtest.ir.dtypes import Array, cast_floats, holds_floats
from irtest.ir.signatures import output_names, tensor_type
from irtest.passes import inline_functions
from irtest.passes.catalog import load_object
from irtest.testing.model_adapters import in_memory
from irtest.testing.sources import NamedModel, find, find_pair
from irtest.testing.suite.outcomes import ItemOutcome
from irtest.testing.suite.plan import ItemJob
from irtest.testing.suite.retyping import in_precision
from irtest.testing.suite.settings import DIFF_OPTIONS, PASS_OPTIONS, SETTINGS_BY_CHECK

Call = tuple[codegen.Compiled, list[Array]]

_REPEATS = 10
_WARMUP = 1


def _options(job: ItemJob, names: Collection[str] = DIFF_OPTIONS) -> dict[str, Any]:
    options = {name: job.settings[name] for name in names if name in job.settings}
    if "inputs" in options:
        options["inputs"] = str(job.folder / options["inputs"])
    return options


def _at_precision(job: ItemJob, source: NamedModel) -> NamedModel:
    """A model that has the precision already stays as it is, for a runtime to run untranslated."""
    if "precision" not in job.settings:
        return source
    module = source.load()
    converted = in_precision(module, job.settings["precision"])
    return source if converted is module else NamedModel(converted, source.example_inputs)


def _model(job: ItemJob) -> NamedModel:
    return _at_precision(job, find(str(job.model)))


def _calls(job: ItemJob) -> list[Call]:
    """Each public function, compiled, with each of its samples."""
    source, options = _model(job), _options(job)
    module, calls = source.load(), []
    runtime = options.get("runtime", "numpy")
    for function in module.public:
        compiled = codegen.compile(
            module if runtime == "numpy" else source.model,
            runtime,
            function=function.name,
            example_inputs=source.example_inputs,
        )
        if "inputs" in options:
            samples = read_samples(options["inputs"], function)
        else:
            several = len(module.public) > 1
            own = inline_functions(module).by_name[function.name] if several else None
            alone = module if own is None else Module((own,))
            samples = [compare.ordinary_inputs(alone, **_options(job, ("dims", "seed", "ranges")))]
        calls += [(compiled, list(sample.values())) for sample in samples]
    return calls


def forward(job: ItemJob) -> ItemOutcome:
    for compiled, arrays in _calls(job):
        for name, value in zip(output_names(compiled.function), compiled(*arrays), strict=True):
            if _has_nothing_finite(value) and not job.settings.get("nonfinite"):
                hint = "If that is meant, set nonfinite = true."
                problem = f"the output {name} has no finite value"
                return ItemOutcome("failed", problem, hint, final=True)
    return ItemOutcome("passed", f"ran on {job.settings.get('runtime', 'numpy')}")


def _has_nothing_finite(value: Any) -> bool:
    floats = isinstance(value, np.ndarray) and holds_floats(value.dtype) and value.size > 0
    return floats and not np.isfinite(value).any()


def bench(job: ItemJob) -> ItemOutcome:
    calls, warmup = _calls(job), job.settings.get("warmup", _WARMUP)
    spans = []
    for _ in range(warmup + job.settings.get("repeats", _REPEATS)):
        began = time.perf_counter()
        for compiled, arrays in calls:
            compiled(*arrays)
        spans.append((time.perf_counter() - began) * 1e3)
    del spans[:warmup]
    timings = {"median_ms": median(spans), "min_ms": min(spans), "max_ms": max(spans)}
    summary = f"median {median(spans):.3f} ms, best {min(spans):.3f} ms of {len(spans)} runs"
    return ItemOutcome("passed", summary, timings=timings)


def _at_precisions(job: ItemJob, a: NamedModel, b: NamedModel) -> tuple[Any, Any]:
    """With a tolerance, `a` keeps its precision, so that the check measures what `b` loses."""
    lossy = Options.of(_options(job)).lossy
    return (a if lossy else _at_precision(job, a)).model, _at_precision(job, b).model


def runtime(job: ItemJob) -> Report:
    source = find(str(job.model))
    a, b = _at_precisions(job, source, source)
    if job.settings["runtime"] == "numpy":
        # Given as a model, `b` would be structurally equal to `a` and never run.
        b = _black_box(codegen.compile(b, example_inputs=source.example_inputs))
    return testing.assert_equivalent(a, b, example_inputs=source.example_inputs, **_options(job))


def _black_box(compiled: codegen.Compiled) -> Callable[..., Any]:
    dtypes = [tensor_type(param).dtype for param in compiled.function.params]
    return lambda *arrays: compiled(*map(cast_floats, arrays, dtypes))


def diff(job: ItemJob) -> Report:
    candidate = job.folder / job.settings["candidate"]
    a, b, examples = find_pair(str(job.model), str(candidate), bool(job.settings.get("grad")))
    a, b = _at_precisions(job, NamedModel(a, examples), NamedModel(b, examples))
    return testing.assert_equivalent(a, b, example_inputs=examples, **_options(job))


def roundtrip(job: ItemJob) -> Report:
    (model, examples), via = _model(job), job.settings.get("via", "builder")
    route: Any = load_object(via) if ":" in via else via
    passes = job.settings.get("passes", ())
    return testing.assert_roundtrip(model, route, passes, example_inputs=examples, **_options(job))


def check_pass(job: ItemJob) -> Report:
    source, passes = _model(job), job.settings["passes"]
    model = source.model
    if job.settings.get("format") == "onnx":
        passes = [load_object(name) if ":" in name else name for name in passes]
        if not hasattr(model := in_memory(model), "opset_import"):
            model = codegen.to_onnx(source.load())
    options = _options(job, (*DIFF_OPTIONS, *PASS_OPTIONS))
    try:
        return testing.check_pass(passes, model, example_inputs=source.example_inputs, **options)
    except testing.CheckFailed as failure:
        cause = failure.__cause__
        if "format" in job.settings or not isinstance(cause, AttributeError | TypeError):
            raise
        hint = 'It was given an irtest Module. For an ONNX model, set format = "onnx".'
        raise testing.CheckFailed(f"{failure}\n{hint}") from cause


def grad(job: ItemJob) -> ItemOutcome:
    source, options = _model(job), _options(job, SETTINGS_BY_CHECK["grad"])
    report = testing.check_grad(source.model, example_inputs=source.example_inputs, **options)
    return ItemOutcome("passed", "the gradients agree with finite differences", str(report))


CHECKS: Mapping[str, Callable[[ItemJob], ItemOutcome | Report]] = {
    "forward": forward,
    "runtime": runtime,
    "diff": diff,
    "roundtrip": roundtrip,
    "pass": check_pass,
    "grad": grad,
    "bench": bench,
}
