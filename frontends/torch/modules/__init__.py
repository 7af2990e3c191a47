"""Models that are Python code: which sizes they take, and where a trace of them holds."""
