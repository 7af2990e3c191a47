"""The shell command that repeats a finding."""

from irtest.testing.replay import replay_line

__all__ = ["replay_line"]
