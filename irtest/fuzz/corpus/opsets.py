"""A model in another opset."""

from __future__ import annotations

from copy import deepcopy

import onnx
from onnx import helper, version_converter

from irtest.frontends.onnx.topology import domain_of, opsets_of


def in_opset(model: onnx.ModelProto, version: int, convert: bool) -> onnx.ModelProto:
    """Unless it is to `convert`, the nodes stay as they are, and may take on another meaning."""
    converts = convert and opsets_of(model.opset_import)[""] != version
    model = version_converter.convert_version(model, version) if converts else deepcopy(model)
    for item in (*model.opset_import, *(x for f in model.functions for x in f.opset_import)):
        if not domain_of(item.domain):
            item.version = version
    least = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    model.ir_version = max(model.ir_version, least)
    return model
