"""Measuring the most arithmetic that this machine can do."""

import math
import time

import numpy as np
from numpy.typing import DTypeLike

from ..interface import Workspace
from .native import host
from .plan.cut import Cut
from .plan.stage import Stage
from .plan.tape import Tape
from .player import Player, thread_count
from .routines import moves, tile

_TURNS, _TRIALS = 500_000, 40


def flops_per_second(dtype: DTypeLike = "float32", threads: int | None = None) -> float:
    """The best rate of a loop of nothing but multiply-adds in registers, on all the threads at once."""
    real, workspace = np.dtype(dtype), Workspace(threads)
    threads, lanes = thread_count(workspace), host.vector_unit().lanes(real)

    def emit(cut: Cut) -> None:
        out = cut.scratch(real, lanes)
        cut.call(moves.fill, real, y=out, n=lanes, value=0.5)
        cut.call(tile.saturate, real, out=out, turns=cut.count * _TURNS)

    player = Player(Tape([Stage(emit, threads, 6.0 * threads * _TURNS)], threads, math.inf, {}), workspace)
    best = math.inf
    for _ in range(_TRIALS):
        start = time.perf_counter()
        player.play(1, 0)
        best = min(best, time.perf_counter() - start)
    return 2 * 12 * lanes * _TURNS * threads / best
