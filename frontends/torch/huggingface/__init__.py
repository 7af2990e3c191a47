"""Calls a transformers model on flat tensors. That library is imported only to make a cache."""
