"""Cases that start from the user's own models. Whatever their format, they are edited as ONNX."""
