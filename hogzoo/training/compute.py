"""What the user has said about where, and in what batches, to train."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch


@dataclass(frozen=True)
class Compute:
    device: str | torch.device = "auto"
    backend: str = "auto"
    batch_size: int | None = None
    """0 is full-batch. With neither this nor ``fanout``, the sizes and the machine decide."""
    fanout: int | Sequence[int] | None = None


COMPUTE_OPTIONS = tuple(field.name for field in fields(Compute))
