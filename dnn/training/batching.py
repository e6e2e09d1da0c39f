"""Cutting an epoch into batches, and each batch into the ranks' shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from .parallel import Team


class Run(NamedTuple):
    """Consecutive batches that are shared out alike, so that one program serves them all."""

    shares: tuple[int, ...]
    steps: int


def samples_in(runs: Sequence[Run], rank: int | None = None) -> int:
    return sum((sum(shares) if rank is None else shares[rank]) * steps for shares, steps in runs)


def split(runs: Sequence[Run], steps: int) -> tuple[list[Run], list[Run]]:
    """The first `steps` batches, and the others."""
    head, rest = [], []
    for shares, count in runs:
        if taken := min(count, steps):
            head.append(Run(shares, taken))
        if count > taken:
            rest.append(Run(shares, count - taken))
        steps -= taken
    return head, rest


def _apportion(samples: int, weights: Sequence[int]) -> tuple[int, ...]:
    total = sum(weights)
    edges = [-(-samples * reached // total) for reached in accumulate(weights, initial=0)]
    return tuple(end - start for start, end in pairwise(edges))


@dataclass(frozen=True)
class Batching:
    """Events go in batches of `batch`, which the team shares, and `accumulate` batches make an update."""

    team: Team
    batch: int
    accumulate: int = 1

    def even_runs(self, rows: int) -> list[Run]:
        """An epoch over events of which every rank can reach all."""
        whole, rest = divmod(rows, self.batch)
        pieces = ((self.batch, whole), (rest, 1))
        return [
            Run(_apportion(size, [1] * self.team.size), steps) for size, steps in pieces if size and steps
        ]

    def runs_over(self, holdings: Sequence[int]) -> list[Run]:
        """An epoch that uses up just what each rank holds, in batches that are all full but the last."""
        whole, rest = divmod(sum(holdings), self.batch)
        last, runs = _apportion(rest, holdings), []
        if whole:
            # A rank takes one event more than its base in `extra` steps. These stretches lie end to end
            # around the epoch, so every step has equally many of them.
            bases, extras = zip(
                *(divmod(n - m, whole) for n, m in zip(holdings, last, strict=True)), strict=True
            )
            starts = [reached % whole for reached in accumulate(extras, initial=0)]
            for first, end in pairwise(sorted({*starts, whole})):
                ranks = zip(bases, extras, starts, strict=False)
                shares = tuple(base + ((first - start) % whole < extra) for base, extra, start in ranks)
                runs.append(Run(shares, end - first))
        return [*runs, Run(last, 1)] if rest else runs

    def own_part(self, order: np.ndarray, runs: Sequence[Run]) -> np.ndarray:
        """This rank's rows of an order that runs through whole batches."""
        if self.team.size == 1:
            return order
        parts, rank = [], self.team.rank
        for shares, steps in runs:
            batches, order = np.split(order, [sum(shares) * steps])
            parts.append(batches.reshape(steps, -1)[:, sum(shares[:rank]) : sum(shares[: rank + 1])].ravel())
        return np.concatenate(parts)
