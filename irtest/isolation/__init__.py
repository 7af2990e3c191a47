"""Runs functions in other processes, so that a segfault or a hang costs only its own call."""
