"""`python -m benchmarks.runtime_faults.alarms`: real models under sound runtimes raise no alarm.

A black box that rounds its outputs to float16 has to raise one. Exits 1 on any other verdict.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

import irtest
from benchmarks.models import cache, catalog, exported, modules

_MODELS = ("minilm", "resnet50", "distilgpt2", "t5_encoder", "smollm2")
_RUNTIMES = ("onnxruntime", "openvino:f32", "inductor", "rounded")


class _Text(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.options = {"use_cache": False} if name == "smollm2" else {}
        if name == "smollm2":
            kind, source = transformers.AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M"
            self.model: Any = kind.from_pretrained(source, dtype=torch.float32)
        else:
            self.model = transformers.T5EncoderModel.from_pretrained(exported.T5)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.model(input_ids, attention_mask=attention_mask, **self.options)[0]


def _module(name: str) -> tuple[torch.nn.Module, tuple[Tensor, ...]]:
    if name in modules.NAMES:
        return modules.module(name, eager=False)
    return _Text(name).eval(), tuple(torch.ones(2, 5, dtype=torch.int64) for _ in range(2))


def _export(name: str) -> Path:
    if name in catalog.NAMES:
        return catalog.path(name)
    if not (target := cache.folder() / f"{name}.traced.onnx").exists():
        axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "attention_mask")}
        with cache.writing(target) as draft:
            options: Any = {"input_names": list(axes), "dynamic_axes": axes, "opset_version": 17}
            torch.onnx.export(*_module(name), draft, dynamo=False, **options)
    return target


def _report(name: str, runtime: str) -> irtest.Report:
    if runtime == "inductor":
        model, examples = _module(name)
        return irtest.diff(model, model, example_inputs=examples, runtime=runtime)
    path = _export(name)
    if runtime != "rounded":
        return irtest.diff(path, path, runtime=runtime)
    run = irtest.compile(path, "onnxruntime")
    return irtest.diff(path, lambda *x: [y.astype(np.float16).astype(y.dtype) for y in run(*x)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=_MODELS, choices=_MODELS)
    parser.add_argument("--runtimes", nargs="+", default=_RUNTIMES)
    given, wrong = parser.parse_args(), 0
    for name in given.models:
        for runtime in given.runtimes:
            start, report = time.perf_counter(), _report(name, runtime)
            print(f"{name:12}{runtime:14}{report.verdict:14}{time.perf_counter() - start:5.0f} s")
            if report.verdict != ("different" if runtime == "rounded" else "equivalent"):
                print(report)
                wrong += 1
            sys.stdout.flush()
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
