"""Runs the command and onnxruntime, each on one thread."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Sample = Mapping[str, Array]
Row = tuple[str, str]


def saved(samples: Sequence[Sample], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for at, sample in enumerate(samples):
        np.savez(folder / f"{at}.npz", allow_pickle=False, **sample)
    return folder


def timed(module: str, *arguments: str | Path) -> tuple[Any, float]:
    """The JSON that `python -m module` prints, and the CPU seconds of its whole process."""
    line = [sys.executable, "-m", module, *arguments]
    env = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    before = _spent()
    printed = subprocess.run(line, env=env, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(printed), _spent() - before


def _spent() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def in_onnxruntime(model: onnx.ModelProto, samples: Sequence[Sample]) -> list[Array]:
    """The first output on each sample."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [session.run(None, sample)[0] for sample in samples]


def least_cosine(exact: Sequence[Array], lossy: Sequence[Array]) -> float:
    pairs = (
        (p.ravel().astype(float), q.ravel().astype(float))
        for p, q in zip(exact, lossy, strict=True)
    )
    with np.errstate(all="ignore"):
        return float(np.min([p @ q / np.linalg.norm(p) / np.linalg.norm(q) for p, q in pairs]))
