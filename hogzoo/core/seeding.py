"""Random numbers that depend on a seed alone."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

# torch has one generator for the whole process, so threads take turns with it.
_turn = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_turn=threading.RLock()))


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[None]:
    """Within the block torch's random numbers depend on ``key`` alone; afterwards, as before."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        generators.append(torch.cuda.default_generators[device.index])
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    with _turn:
        states = [generator.get_state() for generator in generators]
        for generator in generators:
            generator.manual_seed(seed)
        try:
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
