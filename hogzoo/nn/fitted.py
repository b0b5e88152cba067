"""Parts of a model that are fitted without gradients."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


class Fitted(nn.Module):
    """Its buffers are empty until it is fitted, and take their sizes from what is loaded."""

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *rest: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if (given := state.get(prefix + name)) is not None and given.dim() == buffer.dim():
                setattr(self, name, buffer.new_empty(given.shape))
        super()._load_from_state_dict(state, prefix, *rest)
