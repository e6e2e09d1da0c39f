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
