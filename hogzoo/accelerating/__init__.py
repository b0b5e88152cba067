"""Unchanged DGL code on hogzoo's kernels."""

from hogzoo.accelerating.switch import Acceleration, accelerate

__all__ = ["Acceleration", "accelerate"]
