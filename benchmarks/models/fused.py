"""A Llama-like transformers model in the fused form that onnxruntime's model builders write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_MICROSOFT = "com.microsoft"
_KEPT_INSIDE = 1024


class _Graph:
    def __init__(self, model: Any, data: BinaryIO | None) -> None:
        self.data = data
        self.state = {name: x.detach().float().numpy() for name, x in model.state_dict().items()}
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, onnx.TensorProto] = {}

    def constant(self, name: str, value: Any) -> str:
        if name not in self.weights:
            tensor = numpy_helper.from_array(np.asarray(value), name)
            is_large = np.size(value) > _KEPT_INSIDE
            self.weights[name] = _moved_out(tensor, self.data) if self.data and is_large else tensor
        return name

    def weight(self, layer: str) -> str:
        return self.constant(f"{layer}.weight", self.state[f"{layer}.weight"].T)

    def node(self, op: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[0]

    def dense(self, x: str, layer: str) -> str:
        return self.node("MatMul", [x, self.weight(layer)], layer)

    def tables(self, base: float, width: int, rows: int) -> list[str]:
        """The angles are taken in float32, as the model takes them."""
        steps = np.arange(0, width, 2, dtype=np.float32) / np.float32(width)
        angles = np.arange(rows, dtype=np.float32)[:, None] * (1 / np.float32(base) ** steps)
        return [self.constant(f"{f.__name__}_{base:g}", f(angles)) for f in (np.cos, np.sin)]


def _moved_out(tensor: TensorProto, data: BinaryIO) -> TensorProto:
    moved = TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
    place = {"location": Path(data.name).name, "offset": data.tell()}
    for key, value in {**place, "length": data.write(tensor.raw_data)}.items():
        moved.external_data.add(key=key, value=str(value))
    moved.data_location = TensorProto.EXTERNAL
    return moved


def write_fused(
    model: Any,
    target: Path,
    changes: Mapping[int, Mapping[str, Any]] | None = None,
    data: BinaryIO | None = None,
) -> None:
    """`changes` gives, by layer, other attributes for `GroupQueryAttention`.

    Two more may be given there: `base`, of the rotary tables, and `offset`, added to positions.
    The weights go to the file `data`, if there is one.
    """
    config, g = model.config, _Graph(model, data)
    heads, shared = config.num_attention_heads, config.num_key_value_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    norm = {"epsilon": config.rms_norm_eps}

    ones = g.node("ReduceSum", ["attention_mask", g.constant("axis", [1])], "ones", keepdims=0)
    last = g.node("Sub", [ones, g.constant("one", 1)], "last")
    length = g.node("Gather", [g.node("Shape", ["attention_mask"], "shape"), "one"], "length")
    counts = [g.node("Cast", [x], f"{x}32", to=TensorProto.INT32) for x in (last, length)]

    def add_and_norm(x: str, update: str, layer: str) -> tuple[str, str]:
        outputs = [layer, "", "", f"{layer}.sum"]
        inputs = [x, update, g.weight(layer)]
        g.node("SkipSimplifiedLayerNormalization", inputs, *outputs, domain=_MICROSOFT, **norm)
        return outputs[-1], layer

    table = g.constant("embeddings", g.state["model.embed_tokens.weight"])
    x, first = g.node("Gather", [table, "input_ids"], "embedded"), "model.layers.0.input_layernorm"
    h = g.node("SimplifiedLayerNormalization", [x, g.weight(first)], first, **norm)
    slots = []
    for at in range(config.num_hidden_layers):
        layer, own = f"model.layers.{at}", dict((changes or {}).get(at, {}))
        base = own.pop("base", config.rope_parameters["rope_theta"])
        tables = g.tables(base, width, config.max_position_embeddings)
        if offset := own.pop("offset", 0):
            tables.append(
                g.node("Add", ["position_ids", g.constant("offset", offset)], f"{layer}.at")
            )
        if window := getattr(config, "sliding_window", None):
            own.setdefault("local_window_size", window)
        slots += (slot := [f"{at}.key", f"{at}.value"])
        qkv = [g.dense(h, f"{layer}.self_attn.{part}_proj") for part in "qkv"]
        mixed = g.node(
            "GroupQueryAttention",
            [*qkv, *(f"past_key_values.{name}" for name in slot), *counts, *tables],
            *(f"{layer}.self_attn", *(f"present.{name}" for name in slot)),
            **{
                "domain": _MICROSOFT,
                "num_heads": heads,
                "kv_num_heads": shared,
                "do_rotary": 1,
                **own,
            },
        )
        update = g.dense(mixed, f"{layer}.self_attn.o_proj")
        x, h = add_and_norm(x, update, f"{layer}.post_attention_layernorm")
        gate, up = (g.dense(h, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        share = g.node("Sigmoid", [gate], f"{layer}.mlp.sigmoid")
        gated = g.node(
            "Mul", [g.node("Mul", [gate, share], f"{layer}.mlp.silu"), up], f"{layer}.mlp"
        )
        is_last = at + 1 == config.num_hidden_layers
        following = "model.norm" if is_last else f"model.layers.{at + 1}.input_layernorm"
        x, h = add_and_norm(x, g.dense(gated, f"{layer}.mlp.down_proj"), following)
    g.node("MatMul", [h, g.weight("lm_head")], "logits")

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        shape = ["batch", shared, length, width]
        return [_declared(f"{prefix}.{slot}", TensorProto.FLOAT, shape) for slot in slots]

    tokens = {"input_ids": "seq", "attention_mask": "total", "position_ids": "seq"}
    inputs = [_declared(name, TensorProto.INT64, ["batch", size]) for name, size in tokens.items()]
    inputs += caches("past_key_values", "past")
    logits = _declared("logits", TensorProto.FLOAT, ["batch", "seq", config.vocab_size])
    outputs = [logits, *caches("present", "total")]
    graph = helper.make_graph(g.nodes, "fused", inputs, outputs, list(g.weights.values()))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_MICROSOFT, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), target)


_declared = helper.make_tensor_value_info
