import torch

INPUTS = (torch.tensor([[-1.0]], dtype=torch.float16),)


def program(x: torch.Tensor) -> torch.Tensor:
    return x.abs()
