"""Comparing models on equal terms."""
