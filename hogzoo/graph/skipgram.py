"""Skip-gram with negative sampling on random walks. Serial, so that a seed fixes the result."""

from collections.abc import Callable

import numba
import numpy as np

from hogzoo.kernels.cpu.runtime import Array, scramble
from hogzoo.kernels.cpu.simd import fma, load, prefetch, store, total, zeros

_LANES = 64
_FLOATS_IN_A_CACHE_LINE = 16
_NODES_AT_ONCE = 1 << 16
_FIRST_RATE = 0.025
# A node is a negative example in proportion to its degree to this power, as in word2vec.
_NOISE_POWER = 0.75
_LOGIT_LIMIT, _SIGMOID_STEPS = 8, 64


@numba.njit(inline="always")
def _below(size: int, seed: int, counter: int) -> int:
    return scramble(seed, counter) * size >> 32


@numba.njit(inline="always")
def _fetch(matrix: Array, row: int) -> None:
    for column in range(0, matrix.shape[1], _FLOATS_IN_A_CACHE_LINE):
        prefetch(matrix, row, column)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def descend(
    vectors: Array,
    contexts: Array,
    nearby: Array,
    targets: Array,
    rate: float,
    sigmoid: Array,
    errors: Array,
    moves: Array,
) -> None:
    """One step on every pair: each of ``nearby`` predicts the first target and not the others.

    ``sigmoid`` is :func:`sigmoid_table`. ``errors`` and ``moves`` are scratch space.
    """
    width, zero = vectors.shape[1], zeros(vectors, _LANES)
    for i in range(len(nearby)):
        for j in range(len(targets)):
            products = zero
            for at in range(0, width, _LANES):
                vector = load(vectors, nearby[i], at, width - at, zero)
                products = fma(vector, load(contexts, targets[j], at, width - at, zero), products)
            entry = int((total(products) + np.float32(_LOGIT_LIMIT)) * np.float32(_SIGMOID_STEPS))
            errors[i, j] = rate * ((j == 0) - sigmoid[min(max(entry, 0), len(sigmoid) - 1)])
    for at in range(0, width, _LANES):
        left = width - at
        for i in range(len(nearby)):
            move = zero
            for j in range(len(targets)):
                move = fma(errors[i, j], load(contexts, targets[j], at, left, zero), move)
            store(moves, i, 0, _LANES, move)
        for j in range(len(targets)):
            context = load(contexts, targets[j], at, left, zero)
            for i in range(len(nearby)):
                context = fma(errors[i, j], load(vectors, nearby[i], at, left, zero), context)
            store(contexts, targets[j], at, left, context)
        for i in range(len(nearby)):
            moved = load(vectors, nearby[i], at, left, zero) + load(moves, i, 0, _LANES, zero)
            store(vectors, nearby[i], at, left, moved)


def sigmoid_table() -> Array:
    steps = np.arange(2 * _LOGIT_LIMIT * _SIGMOID_STEPS, dtype=np.float32) + 0.5
    return 1 / (1 + np.exp(_LOGIT_LIMIT - steps / _SIGMOID_STEPS))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _train_on_walks(
    indptr: Array,
    indices: Array,
    starts: Array,
    rates: Array,
    noise: Array,
    vectors: Array,
    contexts: Array,
    sigmoid: Array,
    length: int,
    window: int,
    negatives: int,
    seed: int,
) -> None:
    """One walk from each of ``starts``, with that walk's learning rate."""
    # For each place in a walk: its node, then the negatives that all of its window shares.
    targets, nearby = np.empty((length, 1 + negatives), np.int64), np.empty(2 * window, np.int64)
    errors = np.empty((2 * window, 1 + negatives), np.float32)
    moves = np.empty((2 * window, _LANES), np.float32)
    draws = 0
    for walk in range(len(starts)):
        node = starts[walk]
        for place in range(length):
            targets[place, 0] = node
            _fetch(vectors, node)
            for j in range(1, 1 + negatives):
                targets[place, j] = noise[_below(len(noise), seed, draws + j)]
            node = indices[indptr[node] + _below(indptr[node + 1] - indptr[node], seed, draws)]
            draws += 1 + negatives
        for place in range(length):
            for j in range(1 + negatives):
                _fetch(contexts, targets[min(place + 1, length - 1), j])
            # A random reach gives nearer nodes more weight.
            reach, count = 1 + _below(window, seed, draws), 0
            draws += 1
            for other in range(max(place - reach, 0), min(place + reach + 1, length)):
                if other != place:
                    nearby[count] = targets[other, 0]
                    count += 1
            near, rate = nearby[:count], rates[walk]
            descend(vectors, contexts, near, targets[place], rate, sigmoid, errors, moves)


def embed_walks(
    indptr: Array,
    indices: Array,
    width: int,
    walks: int,
    length: int,
    window: int,
    negatives: int,
    seed: int,
    *,
    room: Callable[..., Array] = lambda *shape, dtype: np.zeros(shape, dtype),
) -> Array:
    """A vector for each node of a symmetric adjacency matrix; zero for an isolated node.

    ``room`` gives the zeros for what is large.
    """
    rng, degrees = np.random.default_rng(seed), np.diff(indptr)
    connected = np.flatnonzero(degrees)
    vectors, contexts = (room(len(degrees), width, dtype=np.float32) for _ in range(2))
    copies = np.rint(2 * degrees**_NOISE_POWER).astype(np.int64)
    noise, filled = room(int(copies.sum()), dtype=np.int32), 0
    for part in np.array_split(connected, len(connected) // _NODES_AT_ONCE + 1):
        vectors[part] = (rng.random((len(part), width), np.float32) - 0.5) / width
        listed = part.repeat(copies[part])
        noise[filled : (filled := filled + len(listed))] = listed
    for done in range(walks):
        progress = np.linspace(done, done + 1, len(connected), endpoint=False) / walks
        rates = (_FIRST_RATE * (1 - progress)).astype(np.float32)
        _train_on_walks(
            *(indptr, indices, rng.permutation(connected), rates, noise),
            *(vectors, contexts, sigmoid_table()),
            *(length, min(window, length), negatives, int(rng.integers(2**62))),
        )
    return vectors
