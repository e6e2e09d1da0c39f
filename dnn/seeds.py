"""The host's random numbers. Each use has its own key, so none depends on what was drawn before."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    WEIGHTS = 0
    MASKS = 1
    ORDER = 2
    SPLIT = 3
    BLOCKS = 4


def generator(seed: int, purpose: Purpose, *counters: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose, *counters))))


def shuffled(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rising int64 row numbers in a random order."""
    if len(rows) < 1 << 19:
        return random.permutation(rows)
    # Swaps at random would miss the cache every time. Sorting by random high bits is several times faster.
    bits, keys = int(rows[-1]).bit_length(), random.bit_generator.random_raw(len(rows)).view(np.int64)
    keys <<= bits
    keys |= rows
    keys.sort()
    keys &= (1 << bits) - 1
    return keys
