import torch

INPUTS = (torch.tensor([16_779_539]),)


def program(x: torch.Tensor) -> torch.Tensor:
    return torch.div(x, 3, rounding_mode="trunc")
