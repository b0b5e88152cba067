"""What is on offer."""

import inspect
from dataclasses import dataclass
from typing import Any

from hogzoo.models import MODELS


@dataclass(frozen=True)
class ModelInfo:
    name: str
    description: str
    settings: dict[str, Any]
    """Each setting with its default."""


def list_models() -> list[ModelInfo]:
    return [
        ModelInfo(name, (inspect.getdoc(model) or "").partition("\n")[0], model.Config().as_dict())
        for name, model in sorted(MODELS.items())
    ]
