"""Timing work that can be repeated."""

import time
from collections.abc import Callable

Repeatable = Callable[[int], object]  # does its work that many times, and returns when it is done


def repeating(work: Callable[[], object]) -> Repeatable:
    def repeat(count: int) -> None:
        for _ in range(count):
            work()

    return repeat


def seconds_of(repeat: Repeatable, count: int = 1) -> float:
    start = time.perf_counter()
    repeat(count)
    return time.perf_counter() - start


class Stopwatch:
    """Learns how many repeats fill a stretch of time. Its first, unreported run is the warm-up."""

    def __init__(self, repeat: Repeatable) -> None:
        self._repeat = repeat
        self._pace = seconds_of(repeat)

    def __call__(self, duration: float) -> float:
        """Seconds for one repeat, from a run of about `duration`."""
        while True:
            count = max(1, round(duration / self._pace))
            self._pace = seconds_of(self._repeat, count) / count
            if self._pace * count >= duration / 2:
                return self._pace
