"""Plants faults in a mock runtime and in a `torch.compile` backend, and has irtest locate them."""
