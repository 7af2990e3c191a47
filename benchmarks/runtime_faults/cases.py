"""Draws faults that show at a real model's outputs, and runs irtest and the peer on each."""

import os
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx

import irtest
from benchmarks.models import catalog
from benchmarks.models.cache import REPOSITORY
from benchmarks.runtime_faults import mock_runtime
from irtest.arrays.samples import write_arrays
from irtest.compare import ordinary_inputs

_SHOWS = 1e-5
"""A fault counts if it moves an output by this share of its largest element."""


class Result(NamedTuple):
    where: str
    fault: str
    length: int
    """The ops that have to be fused for it to show; 1 if it needs no fusion."""
    found: bool
    located: bool
    names: int
    seconds: float
    peer_seconds: float | None = None
    peer_nodes: int | None = None
    """Those of the peer's reduced model, or 0 if that lost the fault."""


def _cpu_seconds() -> float:
    """With those of the child processes that have ended."""
    return sum(os.times()[:4])


def _shows(right: Sequence[Any], wrong: Sequence[Any]) -> bool:
    gaps = (np.abs(p - q).max() / np.abs(p).max() for p, q in zip(right, wrong, strict=True))
    return any(_SHOWS < gap < np.inf for gap in gaps)


def _result(where: str, fault: str, chain: Sequence[str], *models: Any, **options: Any) -> Result:
    start = _cpu_seconds()
    report = irtest.diff(*models, **options)
    seconds = _cpu_seconds() - start
    names = report.culprit.b if report.culprit else []
    located = set(chain) <= set(names)
    return Result(
        where, fault, len(chain), report.verdict == "different", located, len(names), seconds
    )


def in_runtime(
    name: str, lengths: Sequence[int], rng: random.Random, peer: bool
) -> Iterator[Result]:
    path = catalog.path(name)
    model, feed = onnx.load(path), ordinary_inputs(irtest.load(path), {}, 0)
    right, values = mock_runtime.runner(model)(feed), _all_values(model, feed)
    users = Counter(x for node in model.graph.node for x in node.input)
    following = {
        x: node.output[0] for node in model.graph.node for x in node.input if users[x] == 1
    }
    varying = set(feed)
    for node in model.graph.node:
        varying.update(node.output if node.op_type != "Shape" and varying & {*node.input} else ())
    inner = (x for x in values if x in varying and x not in feed)
    floats = [x for x in inner if values[x].dtype == np.float32]
    for length in lengths:
        while True:
            chain = [rng.choice(floats)]
            while len(chain) < length and following.get(chain[-1]) in floats:
                chain.append(following[chain[-1]])
            fault = ",".join([rng.choice(mock_runtime.DAMAGES), *chain])
            if len(chain) == length and _shows(right, mock_runtime.runner(model, fault)(feed)):
                break
        result = _result(f"runtime, {name}", fault, chain, path, path, runtime=f"mock:{fault}")
        yield result._replace(**_peer(path, values, fault)) if peer else result


def _all_values(model: onnx.ModelProto, feed: dict[str, Any]) -> dict[str, Any]:
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output]
    del opened.graph.output[:]
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = zip(names, mock_runtime.runner(opened)(feed), strict=True)
    return {**feed, **{name: x for name, x in values if isinstance(x, np.ndarray)}}


def _peer(path: Path, values: dict[str, Any], fault: str) -> dict[str, Any]:
    """Polygraphy is given every inner value and an exact check, and neither is in its time."""
    inputs = [item.name for item in onnx.load(path).graph.input]
    shapes = [f"{name}:{list(values[name].shape)}".replace(" ", "") for name in inputs]
    with TemporaryDirectory() as folder:
        write_arrays(Path(folder, "values.npz"), values)
        check = [sys.executable, "-m", "benchmarks.runtime_faults.check", "polygraphy_debug.onnx"]
        command = [str(Path(sys.executable).with_name("polygraphy")), "debug", "reduce", str(path)]
        command += ["-o", "reduced.onnx", "--mode=bisect", "--model-input-shapes", *shapes]
        command += ["--check", *check, "values.npz", fault]
        environment = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
        start = _cpu_seconds()
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
        seconds, reduced = _cpu_seconds() - start, Path(folder, "reduced.onnx")
        nodes = onnx.load(reduced).graph.node if reduced.exists() else []
    has_fault = {name for node in nodes for name in node.output}.issuperset(fault.split(",")[1:])
    return {"peer_seconds": seconds, "peer_nodes": len(nodes) * has_fault}


def in_backend(name: str, lengths: Sequence[int], rng: random.Random) -> Iterator[Result]:
    import torch
    from torch.utils._pytree import tree_leaves

    from benchmarks.models import modules
    from benchmarks.runtime_faults import mock_backend
    from irtest.frontends.torch.modules.captured import capturing
    from irtest.frontends.torch.sources import source_name

    def outputs(function: Any) -> list[Any]:
        with torch.no_grad():
            return [x.numpy() for x in tree_leaves(function(*examples))]

    model, examples = modules.module(name)
    right, weights = outputs(model), [x for x in model.parameters() if x.ndim > 1]
    with capturing() as calls:
        outputs(torch.compile(model))
    (call,) = calls
    for length in lengths:
        while True:
            options = {"weight": rng.choice(weights), "length": length}
            chain = mock_backend.chain_from(call.module, call.arguments, **options)
            options["damage"] = rng.choice(mock_runtime.DAMAGES)
            if chain and all(torch.is_tensor(x.meta.get("example_value")) for x in chain):
                torch.compiler.reset()
                compiled = torch.compile(model, backend=mock_backend.backend, options=options)
                if _shows(right, outputs(compiled)):
                    break
        names = [source_name(node) for node in chain]
        fault = ",".join([str(options["damage"]), *names])
        yield _result(f"backend, {name}", fault, names, model, compiled, example_inputs=examples)
