import torch

INPUTS = (torch.tensor([1, 2], dtype=torch.int8),)


def program(x: torch.Tensor) -> torch.Tensor:
    return x.sum(0, keepdim=True, dtype=torch.int8)
