"""Holds a runtime to the graph that it runs, and finds the part that it gets wrong."""
