"""Inputs that drive an inner value of an `encoder` to rare heights, found in onnxruntime."""

import numpy as np
import onnx

from benchmarks.editor import Array
from benchmarks.mutation.graph import Graph
from benchmarks.mutation.runtime import Session

# Inputs stay within the range of standardised features, so that real data could hold them.
INPUT_LIMIT = 3.0
ORDINARY_ROWS = 2048
STEPS = 30
NUDGE = 0.01


class Climber:
    """Watches the largest element in each row of `value`."""

    def __init__(self, g: Graph, value: str) -> None:
        model = onnx.ModelProto.FromString(g.model.SerializeToString())
        model.graph.output.insert(0, onnx.ValueInfoProto(name=value))
        self._session = Session(model)
        rows = g.rng.standard_normal((ORDINARY_ROWS, g.size("x")))
        heights = self._heights(rows)
        self._low_row = rows[heights.argmin()]
        self._high_row = self._climb(rows[heights.argmax()])
        self.ordinary = float(heights.max())
        self.peak = float(self._heights(self._high_row[None])[0])

    def row_at(self, height: float) -> Array:
        """An input row on which the value reaches `height`, which must be below the peak."""
        low, high = self._low_row, self._high_row
        for _ in range(STEPS):
            middle = (low + high) / 2
            low, high = (middle, high) if self._heights(middle[None])[0] < height else (low, middle)
        return high

    def _climb(self, row: Array) -> Array:
        for step in np.geomspace(0.5, 0.05, STEPS):
            heights = self._heights(np.vstack([row, row + NUDGE * np.eye(len(row))]))
            row = np.clip(row + step * np.sign(heights[1:] - heights[0]), -INPUT_LIMIT, INPUT_LIMIT)
        return row

    def _heights(self, rows: Array) -> Array:
        outputs = self._session.run({"x": rows.astype(np.float32)})
        assert outputs is not None
        return outputs[0].max(axis=1)
