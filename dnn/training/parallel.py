"""Data-parallel training over an mpi4py communicator."""

import sys
import traceback
from collections.abc import Callable, Iterator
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

    def summing(self, architecture: type[Architecture], array: Array, absent: bool) -> Callable[[], None]:
        """Work that replaces an array by its sum over the ranks. An `absent` rank adds nothing."""
        from mpi4py.MPI import IN_PLACE

        def add() -> None:
            values = _on_host(architecture, array)
            if absent:
                values.fill(0)
            self.communicator.Allreduce(IN_PLACE, values)
            if values is not array:
                architecture.assign(array, values)

        return add


def _on_host(architecture: type[Architecture], array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else architecture.to_numpy(array)


class TeamBatch:
    """One rank's view of a batch. A rank with no rows runs a stand-in sample, and offers zeros."""

    def __init__(self, team: Team, shares: tuple[int, ...]) -> None:
        self.team, self.shares = team, shares
        self.total, self.first, self.rows = sum(shares), sum(shares[: team.rank]), shares[team.rank]

    def pool_moments(self, k: Recorder, moments: Array) -> None:
        architecture, communicator = k.architecture, self.team.communicator
        shares, table = np.array(self.shares) / self.total, np.empty((self.team.size, *moments.shape))
        means, variances, nothing = table[:, 0], table[:, 1], np.zeros(moments.shape)

        def pool() -> None:
            # Gathered rather than summed, so that the spread of the means is taken without cancellation.
            communicator.Allgather(_on_host(architecture, moments) if self.rows else nothing, table)
            mean = shares @ means
            architecture.assign(moments, np.array([mean, shares @ (variances + (means - mean) ** 2)]))

        k.pause(pool)

    def summed(self, k: Recorder, *arrays: Array) -> list[Array]:
        sums = k.architecture.zeros((len(arrays), *arrays[0].shape), arrays[0].dtype)
        for index, array in enumerate(arrays):
            k.Copy(sums[index], array)
        k.pause(self.team.summing(k.architecture, sums, not self.rows))
        return [sums[index] for index in range(len(arrays))]
