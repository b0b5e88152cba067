"""Describing a graph, the zoo and this installation."""
