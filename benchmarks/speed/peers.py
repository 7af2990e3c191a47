"""The other tools, used as their manuals say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from benchmarks import models
from benchmarks.editor import Array
from benchmarks.speed.measuring import Command, WrongAnswer, cores, run, script

# Polygraphy's default of 1e-5 takes rounding for a fault in these models.
_TOLERANCE = ("--rtol", "1e-3", "--atol", "1e-3")
_MOST_REDUCED_NODES = 12


@dataclass(frozen=True)
class Inputs:
    """Valid inputs of a model: each one's shape after the batch, and the ends of its integers."""

    shapes: Mapping[str, tuple[int, ...]]
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    def shape_words(self, batch: int) -> list[str]:
        return [f"{name}:{_list(batch, *shape)}" for name, shape in self.shapes.items()]

    def flags(self, batch: int) -> list[str]:
        ranges = [f"{name}:{_list(*ends)}" for name, ends in self.ranges.items()]
        return ["--input-shapes", *self.shape_words(batch), *(ranges and ["--val-range", *ranges])]

    def arrays(self, batch: int, seed: int) -> dict[str, Array]:
        rng = np.random.default_rng(seed)
        return {
            name: rng.integers(*self.ranges[name], (batch, *shape), endpoint=True)
            if name in self.ranges
            else rng.standard_normal((batch, *shape), np.float32)
            for name, shape in self.shapes.items()
        }


def tokens(vocabulary: int, length: int = 16, **others: tuple[int, int]) -> Inputs:
    ranges = {"input_ids": (0, vocabulary - 1), "attention_mask": (1, 1), **others}
    return Inputs(dict.fromkeys(ranges, (length,)), ranges)


INPUTS = {
    **dict.fromkeys(("minilm", "bert"), tokens(30_522, 16, token_type_ids=(0, 1))),
    **dict.fromkeys(("distilgpt2", "gpt2"), tokens(50_257)),
    **dict.fromkeys(("resnet50", "vit", "dinov2"), Inputs({"pixel_values": (3, 224, 224)})),
    "whisper_encoder": Inputs({"input_features": (80, 3000)}),
}


def require_close(actual: Array, expected: Array) -> None:
    if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=1e-3, atol=1e-3):
        raise WrongAnswer("the outputs of the two sides are not close")


def compare_in_tvm(a: onnx.ModelProto, b: onnx.ModelProto, x: Array) -> None:
    """Import, build and run both models, and compare their outputs."""
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    def output(model: onnx.ModelProto) -> Array:
        machine = relax.VirtualMachine(relax.build(from_onnx(model), "llvm"), tvm.cpu())
        return machine["main"](tvm.runtime.tensor(x)).numpy()

    require_close(output(b), output(a))


def compare_in_polygraphy(a: Path, b: Path, inputs: Inputs, folder: Path, batch: int = 2) -> None:
    """Record `a` on one input, then compare `b` with the record."""
    saving = ["--save-inputs", "inputs.json", "--save-outputs", "outputs.json"]
    loading = ["--load-inputs", "inputs.json", "--load-outputs", "outputs.json"]
    run(_polygraphy("run", a, "--onnxrt", *inputs.flags(batch), *saving), cwd=folder)
    run(_polygraphy("run", b, "--onnxrt", *loading, *_TOLERANCE), cwd=folder)


def load_and_run(decoder: Path) -> None:
    """Open a session and decode 16 tokens after 8."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(decoder, options, ["CPUExecutionProvider"])
    past = (item for item in session.get_inputs() if item.name.startswith("past"))
    feed: dict[str, Array] = {
        x.name: np.zeros((1, x.shape[1], 8, x.shape[3]), np.float32) for x in past
    }
    feed |= {"input_ids": np.ones((1, 16), np.int64), "attention_mask": np.ones((1, 24), np.int64)}
    session.run(None, {**feed, "position_ids": np.arange(8, 24)[None]})


@dataclass(frozen=True)
class Reduction:
    """`polygraphy debug reduce` on a planted fault, against golden values of every layer."""

    fault: str
    folder: Path

    def prepare(self) -> None:
        """Freeze the shapes, and record the golden values."""
        fault = models.FAULTS[self.fault]
        inputs = INPUTS[fault.original]
        # Polygraphy pairs values by name, so it needs the optimised model without the fault.
        for name, frozen in ((fault.optimised, "good.onnx"), (fault.name, "bad.onnx")):
            freezing = ["--fold-constants", "--override-input-shapes", *inputs.shape_words(1)]
            self._run("surgeon", "sanitize", models.path(name), *freezing, "-o", frozen)
        saving = ["--save-inputs", "inputs.json", "--save-outputs", "golden.json"]
        layers = ["--onnx-outputs", "mark", "all"]
        self._run("run", "good.onnx", "--onnxrt", *inputs.flags(1), *layers, *saving)
        self._run("data", "merge", "inputs.json", "golden.json", "-o", "layers.json")

    def reduce(self) -> None:
        loading = ["--load-inputs", "layers.json", "--load-outputs", "golden.json"]
        check = _polygraphy("run", "polygraphy_debug.onnx", "--onnxrt", *loading, *_TOLERANCE)
        reducing = ["bad.onnx", "-o", "reduced.onnx", "--load-inputs", "inputs.json"]
        self._run("debug", "reduce", *reducing, "--check", *check)

    def check(self) -> None:
        """It converged if what is left is a few nodes that end in the fault."""
        graph = onnx.load(self.folder / "reduced.onnx").graph
        outputs = {output.name for output in graph.output}
        if len(graph.node) > _MOST_REDUCED_NODES or not outputs & models.culprits(self.fault):
            raise WrongAnswer(
                f"debug reduce missed {self.fault}: "
                f"it left {len(graph.node)} nodes that end in {sorted(outputs)}"
            )

    def _run(self, *arguments: str | Path) -> None:
        run(_polygraphy(*arguments), cwd=self.folder)


def _polygraphy(*arguments: str | Path) -> Command:
    return [script("polygraphy"), *arguments]


def _list(*numbers: int) -> str:
    return f"[{','.join(map(str, numbers))}]"
