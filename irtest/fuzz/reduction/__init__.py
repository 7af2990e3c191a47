"""From a failure to a small model and its cause."""
