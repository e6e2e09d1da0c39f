"""What a kernel is lowered to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from .memory import ALIGNMENT, Tensor, round_up

if TYPE_CHECKING:
    from .cut import Cut

MOST_SLABS = 128


class Access(NamedTuple):
    tensor: Tensor
    by_rows: bool
    writes: bool


@dataclass(eq=False)
class Partial:
    """One accumulator for each slab of a stage's units. With one slab, `total` itself serves, if given."""

    tensor: Tensor  # one slab's
    total: Tensor | None = None
    slabs: int = 1  # set by the schedule

    @property
    def pitch(self) -> int:
        return round_up(self.tensor.nbytes, 2 * ALIGNMENT) // self.tensor.dtype.itemsize

    @property
    def is_needed(self) -> bool:
        return self.slabs > 1 or self.total is None


@dataclass(eq=False)
class Stage:
    """Work on `units` independent pieces, such as samples; `emit` writes the calls for a chunk of them.

    The tensors in `reads` and `writes` divide evenly among the units, and the others are used whole.
    Consecutive units form a slab, which one thread takes a chunk at a time. Slabs and chunks follow from
    shapes alone, so sums do not depend on the number of threads.
    """

    emit: Callable[["Cut"], None]
    units: int
    cycles: float  # an estimate for all units
    reads: Sequence[Tensor | None] = ()
    writes: Sequence[Tensor | None] = ()
    reads_whole: Sequence[Tensor | None] = ()
    writes_whole: Sequence[Tensor | None] = ()
    partial: Partial | None = None
    grain: int = 1  # units that a chunk needs to be efficient
    most_slabs: int = MOST_SLABS
    multiple: int = 1  # of units, at which slabs and chunks must start
    cold: Tensor | None = None  # weights that an earlier stage would do well to fetch
    scratch: int = 0  # bytes for each unit of a chunk
    block_scratch: int = 0  # bytes, at most, for a stage that takes any chunk a block at a time
    divisible: bool = False  # whether `emit` can share one chunk's outputs among the parts of a cut
    # Set by the plan:
    owner: int = 0
    by_sample: bool = False
    scale: int = 1  # units in each of the schedule's, which are samples if `by_sample`
    accesses: list[Access] = field(init=False)

    def __post_init__(self) -> None:
        self.accesses = list(self._accesses())

    def _accesses(self) -> Iterator[Access]:
        sums = (self.partial.tensor, self.partial.total) if self.partial else ()
        for tensors, by_rows, writes in (
            (self.reads, True, False),
            (self.writes, True, True),
            (self.reads_whole, False, False),
            ((*self.writes_whole, *sums), False, True),
        ):
            yield from (Access(tensor, by_rows, writes) for tensor in tensors if tensor is not None)


def affordable_slabs(cycles: float, partial: Tensor, share: float) -> int:
    """How many slabs keep writing and adding up their accumulators within a share of the work."""
    cycles_per_line = 6 if partial.nbytes <= 1 << 16 else 14
    return max(1, min(int(share * cycles / (cycles_per_line * (partial.nbytes / 64 + 2))), MOST_SLABS))
