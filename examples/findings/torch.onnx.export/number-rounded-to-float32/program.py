import torch

INPUTS = (torch.tensor([1.0], dtype=torch.float64),)


def program(x: torch.Tensor) -> torch.Tensor:
    return x * 0.1
