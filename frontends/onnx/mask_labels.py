"""Exporters often label a decoder's mask as they label its new tokens, though it is longer."""

from __future__ import annotations

from typing import Any

import numpy as np

from irtest.analysis.decoders import MASK_NAME, find_decoder
from irtest.ir import CannotRun, Function, RunError, Sym, TensorType, dims
from irtest.ir.dtypes import ANY, to_numpy
from irtest.ir.signatures import symbols_in, tensor_type
from irtest.ops.evaluator import Evaluator


def mislabelled_masks(function: Function) -> list[str]:
    """Those as long as the new tokens, if the graph then cannot take two tokens after a past.

    onnxruntime ignores labels, so such a model serves calls that its signature rules out.
    """
    params = function.params
    types = [param.type for param in params]
    if not all(isinstance(x, TensorType) and x.shape and x.dtype != ANY for x in types):
        return []
    named = [param for param in params if MASK_NAME.search(param.name)]
    if not named or (decoder := find_decoder(function, params)) is None:
        return []
    new, batch = decoder.new(params), decoder.batch(params)
    masks = [x.name for x in named if (tensor_type(x).shape or ())[1:] == (new,)]
    if not masks or not isinstance(new, Sym):
        return []
    sizes = {name: 1 if dims.symbol(name) == batch else 2 for name in symbols_in(params)}
    arrays = []
    for declared in map(tensor_type, params):
        shape: Any = [dims.substitute(size, sizes) or 1 for size in declared.shape or ()]
        arrays.append(np.ones(shape, to_numpy(declared.dtype)))
    try:
        Evaluator().run(function, arrays)
    except RunError:
        return masks
    except CannotRun:
        return []
    return []
