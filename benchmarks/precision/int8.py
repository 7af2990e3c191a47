"""Ranks the tensors of ResNet-18 in static QDQ, against quantising one at a time in onnxruntime."""

import logging
from collections.abc import Iterator
from pathlib import Path

from onnxruntime import quantization

from benchmarks.models import catalog
from benchmarks.models.samples import pictures
from benchmarks.precision.running import Row, Sample, saved, timed

SAMPLES = 8


class _Pictures(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.pending = iter(pictures(SAMPLES, seed=10))

    def get_next(self) -> Sample | None:
        return next(self.pending, None)


def rows(folder: Path) -> Iterator[Row]:
    for per_channel in (False, True):
        yield from rows_of(per_channel, folder)


def rows_of(per_channel: bool, folder: Path) -> Iterator[Row]:
    path, quantised, samples = (
        catalog.path("resnet18"),
        folder / "qdq.onnx",
        pictures(SAMPLES, seed=11),
    )
    logging.disable(logging.WARNING)
    quantization.quantize_static(path, quantised, _Pictures(), per_channel=per_channel)
    inputs = saved(samples, folder / "pictures")
    report, ours = timed("irtest", "precision", path, quantised, "--inputs", inputs, "--json")
    peer, theirs = timed("benchmarks.precision.peer", path, quantised, inputs)
    kind = "per channel" if per_channel else "per tensor"
    yield (
        f"resnet18, weights {kind}",
        f"{ours:.1f} CPU s, {ours / theirs:.2f} of the peer's {theirs:.1f} s",
    )
    worst = sorted(peer, key=peer.__getitem__)
    for name, harm in zip(worst[:3], report["ranking"], strict=False):
        ranked = "the same" if name in harm["names"] else harm["names"][0]
        yield f"  {peer[name]:.1f} dB {name[-46:]}", f"{harm['sqnr']:.1f} dB {ranked}"
