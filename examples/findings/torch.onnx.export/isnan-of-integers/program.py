import torch

INPUTS = (torch.tensor([1]),)


def program(x: torch.Tensor) -> torch.Tensor:
    return x.isnan()
