"""Measurements of irtest on real and generated models."""
