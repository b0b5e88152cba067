"""The very mask that torch's dropout would draw on the CPU, many times sooner.

torch takes two words for each value from a Mersenne Twister, one call at a time. This runs the same
generator in vector registers, from torch's state, and hands the state back.
"""

import math
import threading
from functools import cache

import numba
import numpy as np
import torch
from torch import Tensor

from hogzoo.kernels.cpu.buffers import empty
from hogzoo.kernels.cpu.runtime import Array

_WORDS = 624
_BLOCKS_AT_ONCE = 8
# How torch's CPU generator begins its state. `left` is one more than the words not yet used.
_STATE = np.dtype(
    [("seed", "u8"), ("left", "i4"), ("seeded", "i4"), ("next", "u8"), ("words", "u8", _WORDS)]
)
_u4, _u8 = np.uint32, np.uint64
_one_at_a_time = threading.Lock()


@numba.njit(inline="always")
def _tempered(word: np.uint32) -> np.uint32:
    word = _u4(word ^ _u4(word >> _u4(11)))
    word = _u4(word ^ _u4(_u4(word << _u4(7)) & _u4(0x9D2C5680)))
    word = _u4(word ^ _u4(_u4(word << _u4(15)) & _u4(0xEFC60000)))
    return _u4(word ^ _u4(word >> _u4(18)))


@numba.njit(cache=True)
def _fill(out: Array, state: Array, used: int, below: int, scale: float) -> int:
    """``scale`` where a draw of 53 bits is ``below`` that. Returns the words of ``state`` used."""
    words, done = np.empty(_WORDS * (1 + _BLOCKS_AT_ONCE), np.uint32), 0
    words[:_WORDS] = state
    while done < len(out):
        count = min(len(out) - done, (len(words) - used) // 2)
        last_block = (used + 2 * count - 1) // _WORDS * _WORDS
        for k in range(_u8(last_block)):
            after = words[k + _u8(1)]
            mixed = _u4(_u4(words[k] & _u4(0x80000000)) | _u4(after & _u4(0x7FFFFFFF)))
            twist = _u4(_u4(mixed >> _u4(1)) ^ (_u4(0x9908B0DF) if after & _u4(1) else _u4(0)))
            words[k + _u8(_WORDS)] = words[k + _u8(397)] ^ twist
        drawn, part = words[used:], out[done:]
        for k in range(_u8(count)):
            high, low = _tempered(drawn[_u8(2) * k]), _tempered(drawn[_u8(2) * k + _u8(1)])
            bits = _u8(high & _u4(0x1FFFFF)) << _u8(32) | _u8(low)
            part[k] = scale if bits < _u8(below) else 0
        for k in range(_u8(_WORDS)):
            words[k] = words[k + _u8(last_block)]
        done, used = done + count, used + 2 * count - last_block
    state[:] = words[:_WORDS]
    return used


def dropout_factors(
    count: int, rate: float, dtype: torch.dtype, generator: torch.Generator
) -> Tensor:
    """What dropout multiplies ``count`` values by: zero, or ``1 / (1 - rate)``."""
    out = empty(count, dtype=dtype)
    scale = torch.ones((), dtype=dtype, device=out.device).div_(1 - rate).item()
    with _one_at_a_time:
        raw = generator.get_state()
        state = raw.numpy()[: _STATE.itemsize].view(_STATE)[0]
        used, below = _WORDS + 1 - int(state["left"]), math.ceil((1 - rate) * 2**53)
        used = _fill(out.numpy(), state["words"], used, below, scale)
        state["left"], state["next"] = _WORDS + 1 - used, used
        generator.set_state(raw)
    return out


@cache
def draws_as_torch_does() -> bool:
    """Some builds of torch draw otherwise, and none promises this layout."""
    ours, theirs = (torch.Generator().manual_seed(1) for _ in range(2))
    if len(ours.get_state()) < _STATE.itemsize:
        return False
    for count in (5000, 7):
        expected = torch.empty(count, dtype=torch.float32, device="cpu")
        expected.bernoulli_(0.75, generator=theirs).div_(0.75)
        if not torch.equal(dropout_factors(count, 0.25, torch.float32, ours), expected):
            return False
    return torch.equal(ours.get_state(), theirs.get_state())
