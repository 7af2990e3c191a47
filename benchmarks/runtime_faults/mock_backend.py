"""A backend for `torch.compile` that runs its graph eagerly, with one fault."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

_DAMAGES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "scaled": lambda x: x * 1.01,
    "slightly-scaled": lambda x: x * 1.0001,
    "float16": lambda x: x.half().float(),
    "clipped": lambda x: x.clamp(max=1.0),
}


def chain_from(
    module: fx.GraphModule, inputs: Sequence[Any], weight: Any, length: int
) -> list[fx.Node]:
    """The op that reads `weight`, and those that follow while each is the only user of the last."""
    given = zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True)
    chain = [user for node, value in given if value is weight for user in node.users][:1]
    while 0 < len(chain) < length:
        users = list(chain[-1].users)
        chain = [*chain, *users] if len(users) == 1 and users[0].op != "output" else []
    return chain


def backend(module: fx.GraphModule, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """The options are a `weight`, the `length` of the chain, and the `damage` to its last value."""
    for node in chain_from(module, inputs, options["weight"], options["length"])[-1:]:
        with module.graph.inserting_after(node):
            wrong = module.graph.call_function(_DAMAGES[options["damage"]], (node,))
        node.replace_all_uses_with(wrong, lambda user, wrong=wrong: user is not wrong)  # type: ignore[misc]
        module.recompile()
    return module.forward
