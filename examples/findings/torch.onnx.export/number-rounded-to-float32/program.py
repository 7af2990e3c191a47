import torch

INPUTS = (torch.tensor([1.0], dtype=torch.float64),)


def program(x):
    return x * 0.1
