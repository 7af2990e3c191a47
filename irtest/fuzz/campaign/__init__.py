"""Hands out cases, learns from them, and keeps one finding for each cause."""
