"""Graphs that stay on disk: memory maps, their cached structure, and transforms of it."""
