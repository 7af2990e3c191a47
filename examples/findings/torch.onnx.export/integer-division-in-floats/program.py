import torch

INPUTS = (torch.tensor([16_779_539]),)


def program(x):
    return torch.div(x, 3, rounding_mode="trunc")
