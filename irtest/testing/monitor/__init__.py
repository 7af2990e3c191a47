"""Checks the passes that other people's tests call. The plugin's `--irtest-passes` drives it.

In the test's process, `patching` wraps the `entry_points`, and `captures` copies the model before
and after each call. In a child process, `judging` compares the two.
"""
