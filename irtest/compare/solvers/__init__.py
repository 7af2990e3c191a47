"""Finds the inputs and the sizes that bring about one outcome of one op."""
