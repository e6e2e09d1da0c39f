"""Data-parallel training over an mpi4py communicator."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from architectures.interface import Architecture, Array, Recorder


@contextmanager
def abort_on_failure(communicator: Any) -> Iterator[None]:
    """End the whole job if this rank fails, since the others would wait for it for ever."""
    try:
        yield
    except BaseException as error:
        if communicator is not None and communicator.Get_size() > 1:
            if not isinstance(error, ValueError | OSError | FloatingPointError | KeyboardInterrupt):
                traceback.print_exc()
            reason = "".join(traceback.format_exception_only(error))
            print(f"rank {communicator.Get_rank()} failed: {reason}", end="", file=sys.stderr, flush=True)
            communicator.Abort(130 if isinstance(error, KeyboardInterrupt) else 1)
        raise


@dataclass(frozen=True)
class Team:
    """The processes that train one net. By default, this one alone."""

    rank: int = 0
    size: int = 1
    communicator: Any = field(default=None, compare=False)
    # Programs and paces are kept by team, and ranks must never differ in what they kept.
    call: object = None

    @classmethod
    def of(cls, communicator: Any) -> "Team":
        if communicator is not None and not hasattr(communicator, "Allreduce"):
            raise TypeError(f"communicator must be mpi4py's, such as MPI.COMM_WORLD, not {communicator!r}")
        if communicator is None or communicator.Get_size() == 1:
            return cls()
        return cls(communicator.Get_rank(), communicator.Get_size(), communicator, object())

    def gather(self, value: Any) -> list[Any]:
        return self.communicator.allgather(value) if self.size > 1 else [value]

    def broadcast(self, value: Any) -> Any:
        return self.communicator.bcast(value) if self.size > 1 else value

    def sum(self, values: np.ndarray) -> np.ndarray:
        if self.size == 1:
            return values
        self.communicator.Allreduce(values, total := np.empty_like(values))
        return total

    def record_sum(self, k: Recorder, array: Array, absent: bool = False) -> None:
        """Record an all-reduce in place. An `absent` rank adds nothing."""
        architecture = k.architecture
        k.pause(lambda: architecture.assign(array, self.sum(_offer(architecture, array, absent))))


def _offer(architecture: type[Architecture], array: Array, absent: bool) -> np.ndarray:
    return np.zeros(array.shape, array.dtype) if absent else architecture.to_numpy(array)


class TeamBatch:
    """One rank's view of a batch. A rank with no rows runs a stand-in sample, and offers zeros."""

    def __init__(self, team: Team, shares: tuple[int, ...]) -> None:
        self.team, self.shares = team, shares
        self.total, self.first, self.rows = sum(shares), sum(shares[: team.rank]), shares[team.rank]

    def pool_moments(self, k: Recorder, moments: Array) -> None:
        architecture, team = k.architecture, self.team
        shares = np.array(self.shares)[:, None] / self.total

        def pool() -> None:
            # Each rank fills its own row, so that the spread of the means is taken without cancellation.
            table = np.zeros((team.size, *moments.shape))
            table[team.rank] = _offer(architecture, moments, not self.rows)
            means, variances = team.sum(table).transpose(1, 0, 2)
            mean = (shares * means).sum(axis=0)
            variance = (shares * (variances + (means - mean) ** 2)).sum(axis=0)
            architecture.assign(moments, np.array([mean, variance]))

        k.pause(pool)

    def summed(self, k: Recorder, *arrays: Array) -> list[Array]:
        architecture = k.architecture
        sums = architecture.zeros((len(arrays), *arrays[0].shape), arrays[0].dtype)

        def add() -> None:
            offers = np.array([_offer(architecture, array, not self.rows) for array in arrays])
            architecture.assign(sums, self.team.sum(offers))

        k.pause(add)
        return [sums[index] for index in range(len(arrays))]
