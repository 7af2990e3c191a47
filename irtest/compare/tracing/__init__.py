"""Chooses the sizes at which PyTorch code is traced, and makes a comparison of each trace."""
