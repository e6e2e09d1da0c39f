"""What a stage sees while it writes the calls for one chunk."""

import struct
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..native.routine import Routine
from ..routines.replay import LOOP_BEGIN, LOOP_END, Header, Variable
from .affine import Address, Affine, Number
from .memory import ALIGNMENT, Storage, Tensor, round_up
from .stage import Partial, Stage


@dataclass
class Code:
    """Instructions for the replay loop, with the tables that they point to."""

    words: list[int] = field(default_factory=list)
    tables: dict[Hashable, np.ndarray] = field(default_factory=dict)
    scratch: int = 0  # bytes that a thread needs

    def append(self, function: int, owner: int, arguments: list[Number]) -> None:
        terms = [
            word
            for index, argument in enumerate(arguments)
            if isinstance(argument, Affine)
            for variable, factor in argument.terms
            for word in (index, variable, factor)
        ]
        constants = [
            argument.constant if isinstance(argument, Affine) else argument for argument in arguments
        ]
        self.words += [function, owner, len(arguments), len(terms) // 3, *constants, *terms]


@dataclass(frozen=True)
class Setting:
    """What the stages of one task share. With no `chunk`, each takes its share of all its units at once."""

    places: dict[Storage, Number]
    is_parallel: bool
    chunk: int | None = None
    local: dict[Storage, int] = field(default_factory=dict)  # offsets in scratch space
    scratch_start: int = 0
    part: int = 0
    parts: int = 1
    share: tuple[int, int] | None = None  # the first unit and the count


class Cut:
    """`first` and `count` say which units the chunk has, and `size` is the most that `count` can be.

    A divisible stage is emitted once for each of `parts`, and must then do only the share of `part`.
    """

    def __init__(
        self, code: Code, stage: Stage, setting: Setting, upcoming: tuple[Address, int] | None = None
    ) -> None:
        self._code, self._stage, self._places, self._local = code, stage, setting.places, setting.local
        self._scratch, self._loops, chunk = setting.scratch_start, 0, setting.chunk
        self._shared: dict[int, Address] = {}
        self.part, self.parts, self.is_parallel = setting.part, setting.parts, setting.is_parallel
        self.upcoming = upcoming  # the start and size of cold memory that will soon be read
        first, count = setting.share or (0, stage.units)
        self.size = count if chunk is None else chunk * stage.scale
        self.first: Number = first if chunk is None else Affine.of(Variable.FIRST) * stage.scale
        self.count: Number = count if chunk is None else Affine.of(Variable.COUNT) * stage.scale
        # Not zero when an earlier chunk has already written to the slab's accumulator.
        self.continues: Number = 0 if chunk is None else Affine.of(Variable.CONTINUES)

    def rows(self, tensor: Tensor) -> Address:
        """Where the chunk's share of a tensor starts."""
        if tensor.storage in self._local:
            return Address(Affine.of(Variable.SCRATCH) + self._local[tensor.storage], tensor.dtype.itemsize)
        return self.whole(tensor) + self.first * (tensor.size // self._stage.units)

    def whole(self, tensor: Tensor) -> Address:
        return Address(self._places[tensor.storage] + tensor.offset, tensor.dtype.itemsize)

    def accumulator(self, partial: Partial) -> Address:
        if partial.slabs > 1:
            return self.whole(partial.tensor) + Affine.of(Variable.SLAB) * partial.pitch
        return self.whole(partial.total or partial.tensor)

    def scratch(self, dtype: np.dtype, count: int) -> Address:
        """Room of this thread's own, until the stage ends."""
        start = self._scratch
        self._scratch += round_up(count * dtype.itemsize, ALIGNMENT)
        self._code.scratch = max(self._code.scratch, self._scratch)
        return Address(Affine.of(Variable.SCRATCH) + start, dtype.itemsize)

    def shared_scratch(self, dtype: np.dtype, count: int) -> Address:
        """The same room for every request of this size."""
        if count not in self._shared:
            self._shared[count] = self.scratch(dtype, count)
        return self._shared[count]

    def table(self, key: Hashable, build: Callable[[], np.ndarray]) -> Address:
        """A constant array. The key must determine it, since stages share tables by key."""
        if key not in self._code.tables:
            self._code.tables[key] = np.ascontiguousarray(build())
        array = self._code.tables[key]
        return Address(array.ctypes.data, array.itemsize)

    def multiples(self, count: int, step: int) -> Address:
        return self.table((count, step), lambda: np.arange(count, dtype=np.int64) * step)

    def call(self, routine: Routine, dtype: np.dtype, *variant: Hashable, **arguments: Any) -> None:
        """Call a routine. A Tensor stands for the chunk's rows or for all of it, as the stage declared it."""
        if unknown := arguments.keys() - routine.parameters.keys():
            raise TypeError(f"{routine.function.__name__} takes no {unknown}")
        words = [self._word(arguments[name], kind) for name, kind in routine.parameters.items()]
        self._code.append(routine.address(dtype, variant), self._stage.owner, words)

    def address(self, tensor: Tensor) -> Address:
        by_rows = any(tensor is other for other in (*self._stage.reads, *self._stage.writes))
        return self.rows(tensor) if by_rows else self.whole(tensor)

    def _word(self, value: Any, kind: str) -> Number:
        if isinstance(value, Tensor):
            value = self.address(value)
        if isinstance(value, Address):
            return value.byte
        if kind in ("real", "float64"):
            return struct.unpack("q", struct.pack("d", value))[0]
        return value if isinstance(value, Affine) else int(value or 0)

    def pieces(
        self, total: Number, piece: int, part: int = 0, parts: int = 1
    ) -> Iterator[tuple[Number, Number]]:
        """A loop at replay over the start and length of each piece, or of every `parts`-th."""
        if isinstance(total, int) and total <= piece * parts:
            if total > part * piece:
                yield part * piece, min(total - part * piece, piece)
            return
        words, variable = self._code.words, Variable.LOOPS + 2 * self._loops
        arguments = [variable, part * piece, total, piece, parts * piece]
        exit_slot = len(words) + Header.SIZE + len(arguments)
        self._code.append(LOOP_BEGIN, self._stage.owner, [*arguments, 0])
        body = len(words)
        self._loops += 1
        yield Affine.of(variable), Affine.of(variable + 1)
        self._loops -= 1
        self._code.append(LOOP_END, self._stage.owner, [*arguments, body])
        words[exit_slot] = len(words)

    def loop(self, turns: Number, part: int = 0, parts: int = 1) -> Iterator[Number]:
        return (turn for turn, _ in self.pieces(turns, 1, part, parts))
