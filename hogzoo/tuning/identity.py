"""All that a score depends on but data and seed, as the key of a study or a cell."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hogzoo.core import MODELS
from hogzoo.kernels import choose_backend
from hogzoo.runs.request import Request
from hogzoo.saving.records import key_of
from hogzoo.training import choose_device


def identity_of(request: Request) -> dict[str, Any]:
    compute = request.compute
    device = choose_device(compute.device)
    return {
        "model": request.model.name,
        "code": _own_code(request),
        "settings": request.config.as_dict(),
        # Sampled training shortens these unless they were given.
        "given": sorted({"epochs", "patience"} & set(request.settings)),
        "device": device.type,
        "backend": choose_backend(compute.backend, device),
        "batch_size": compute.batch_size,
        "fanout": list(compute.fanout) if isinstance(compute.fanout, Sequence) else compute.fanout,
    }


def _own_code(request: Request) -> str | None:
    """Users' models share names and get edited, so their label and source tell them apart."""
    if MODELS.get(request.model.name) is request.model:
        return None
    source = ""
    with suppress(OSError, TypeError):  # as for a class typed at a prompt
        source = inspect.getsource(getattr(request.model, "factory", request.model))
    return key_of([request.label, source])
