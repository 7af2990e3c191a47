"""TVM as a runtime."""
