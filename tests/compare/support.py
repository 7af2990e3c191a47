"""Small graphs for the tests of `diff`."""

import numpy as np

import irtest


def graph(params, *lines):
    """A module whose `main` runs `lines` and returns the last."""
    *steps, result = lines
    body = "".join(f"    {line}\n" for line in (*steps, f"return {result}"))
    return irtest.parse(f"def main({params}):\n{body}")


def compare(params, a, b, **options):
    """Each side is an expression, or a list of lines."""
    sides = (graph(params, *([side] if isinstance(side, str) else side)) for side in (a, b))
    return irtest.diff(*sides, **options)


def answer(report):
    return report.verdict, report.evidence


TESTED = ("equivalent", "tested")
PROVED = ("equivalent", "proved")
WITNESS = ("different", "witness")
INTERFACE = ("different", "interface")
INCONCLUSIVE = ("inconclusive", None)


def run_in_onnxruntime(model, inputs):
    """The outputs by name with the optimiser off, or `None` if the model refuses the inputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    try:
        values = session.run(None, inputs)
    except Exception:
        return None
    return dict(zip((output.name for output in session.get_outputs()), values, strict=True))


def reproduces(report, a, b):
    """Whether onnxruntime shows the gap that the report names, on the report's witness."""
    mine, theirs = (run_in_onnxruntime(model, report.witness) for model in (a, b))
    (gap,) = report.gaps
    if mine is None or theirs is None:
        return mine is not None and gap.problem == "fails"
    p = mine[gap.output]
    q = theirs.get(gap.output, list(theirs.values())[list(mine).index(gap.output)])
    if gap.index is None:
        return p.shape != q.shape
    x, y = p[tuple(gap.index)].item(), q[tuple(gap.index)].item()
    if not (np.isfinite(x) and np.isfinite(y)):
        return not np.array_equal(x, y, equal_nan=True)
    # Which element a loss of accuracy hits hardest depends on the runtime's order of summation.
    return (np.nanmax(abs(p - q)) if gap.problem == "accuracy" else abs(x - y)) > gap.allowed
