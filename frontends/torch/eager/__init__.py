"""What only a real call of a model tells: the state that it keeps, and whether a trace is true."""
