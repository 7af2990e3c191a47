"""Runs a pass in an isolated process, and judges what it returns."""
