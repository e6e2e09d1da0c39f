"""What every contestant does, given how it trains and predicts."""

from collections.abc import Callable

import numpy as np

from ...timing import Repeatable, Stopwatch, repeating, seconds_of
from ..job import Job

Predictor = Callable[[np.ndarray], np.ndarray]  # from rows in NumPy to their scores in NumPy
Timer = Callable[[float], float]  # runs for about that many seconds, and returns the task's time


class NotApplicable(Exception):
    """The library or setting cannot express this net."""


class Contestant:
    version: str

    def __init__(self, job: Job) -> None:
        self.job = job
        self.best_batch: int | None = None

    def trainer(self) -> Repeatable:
        """Runs shuffled epochs over the job's training set."""
        raise NotImplementedError

    def predictor(self) -> Predictor:
        raise NotImplementedError

    def plain_predictor(self) -> Predictor:
        """For checks and searches, which are not worth a compilation."""
        return self.predictor()

    def outputs(self) -> list[float] | None:
        """The first batch's scores, from the job's weights."""
        return self.plain_predictor()(self.job.events(1)).ravel().tolist()

    def set_predictor(self, x: np.ndarray) -> Predictor:
        self.best_batch = _best_batch(self.plain_predictor(), x, self.job.batch)
        return _in_batches(self.predictor(), self.best_batch)

    def timer(self, task: str) -> Timer:
        job = self.job
        if task == "train":
            repeat, batches = self.trainer(), job.training_batches
        else:
            batches = job.predicted_batches if task == "predict" else 1
            x = job.events(batches)[: 1 if task == "event" else None]
            predict = self.set_predictor(x) if task == "predict" else self.predictor()
            repeat = repeating(lambda: predict(x))
        stopwatch = Stopwatch(repeat)
        return lambda duration: stopwatch(duration) / batches


def _in_batches(predict: Predictor, size: int) -> Predictor:
    return lambda x: np.concatenate([predict(x[first : first + size]) for first in range(0, len(x), size)])


def _best_batch(predict: Predictor, x: np.ndarray, start: int) -> int:
    """The fastest among divisors of the set's size, a factor of about 4 apart."""

    def pace(size: int) -> float:
        whole, rows = _in_batches(predict, size), x[: size * max(1, min(len(x) // size // 4, 32))]
        predict(x[:size])
        return min(seconds_of(lambda _: whole(rows)) for _ in range(2)) / len(rows)

    divisors = [size for size in range(1, len(x) + 1) if len(x) % size == 0]
    sizes = {min(divisors, key=lambda size: abs(size - start * 4.0**power)) for power in range(-2, 6)}
    return min(sorted(sizes), key=pace)
