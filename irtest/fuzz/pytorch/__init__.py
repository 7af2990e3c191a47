"""Inductor and `torch.onnx.export` as targets: graphs become programs with strided inputs."""
