from irtest.testing.sources import Source, find, find_pair

__all__ = ["Source", "find", "find_pair"]
