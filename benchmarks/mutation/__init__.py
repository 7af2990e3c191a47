"""The mutation benchmark: seeded single faults and legal rewrites in generated ONNX graphs."""
