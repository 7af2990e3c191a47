"""Faults of released optimisers. Each runs only the rule at fault, so that no other is counted."""

import onnx

NAMES = ["onnxoptimizer_pad_into_max_pool", "onnxoptimizer_reshapes", "onnxscript_tiny_addend"]


def _has(model: onnx.ModelProto, op_type: str) -> bool:
    return any(node.op_type == op_type for node in model.graph.node)


def _unless_idle(before: onnx.ModelProto, after: onnx.ModelProto) -> onnx.ModelProto:
    """These optimisers rewrite a model's metadata even where no rule fires."""
    wirings = [[(n.op_type, list(n.input)) for n in m.graph.node] for m in (before, after)]
    return before if wirings[0] == wirings[1] else after


def onnxoptimizer_pad_into_max_pool(model: onnx.ModelProto) -> onnx.ModelProto:
    import onnxoptimizer

    if not _has(model, "MaxPool") or _has(model, "AveragePool"):
        return model
    return _unless_idle(model, onnxoptimizer.optimize(model, ["fuse_pad_into_pool"]))


def onnxoptimizer_reshapes(model: onnx.ModelProto) -> onnx.ModelProto:
    import onnxoptimizer

    if not _has(model, "Reshape"):
        return model
    rules = ["eliminate_consecutive_idempotent_ops"]
    return _unless_idle(model, onnxoptimizer.optimize(model, rules))


def onnxscript_tiny_addend(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxscript import rewriter

    numbers = (onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer)
    if not _has(model, "Add") or not any(n.size == 1 and 0 < abs(n) < 1e-8 for n in numbers):
        return model
    return _unless_idle(model, rewriter.rewrite(model, rewriter.rules.common.add_0_rule.commute()))
