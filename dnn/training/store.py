"""Events on the architecture, with the programs that read them."""

from collections.abc import Callable, Hashable
from typing import Self

import numpy as np

from architectures.interface import Architecture, Array, Program, Recorder

from ..core import Core
from ..inputs import Events

KEPT_PROGRAMS = 8


class Store:
    """A batch is the rows that `order` names from `position` on."""

    def __init__(self, architecture: type[Architecture], x: Array, y: Array, w: Array | None) -> None:
        self.architecture, self.x, self.y, self.w = architecture, x, y, w
        self.order = architecture.zeros((len(x),), np.int64)
        self.position = architecture.zeros((1,), np.int64)
        self.programs: dict[Hashable, Program] = {}

    @classmethod
    def empty(cls, core: Core, rows: int, weighted: bool) -> Self:
        shapes = [core.graph.input_shape, (core.loss.width,), () if weighted else None]
        x, y, w = (None if s is None else core.architecture.zeros((rows, *s), core.dtype) for s in shapes)
        return cls(core.architecture, x, y, w)

    @classmethod
    def over(cls, architecture: type[Architecture], events: Events) -> Self:
        """A store that shares the events' memory where the architecture can."""
        x, y, w = (None if array is None else architecture.asarray(array) for array in events)
        return cls(architecture, x, y, w)

    def load(self, events: Events) -> None:
        for array, values in zip((self.x, self.y, self.w), events, strict=True):
            if array is not None and values is not None and len(values):
                self.architecture.assign(array[: len(values)], values)

    def start(self, order: np.ndarray) -> None:
        if len(order):
            self.architecture.assign(self.order[: len(order)], order)
        self.architecture.assign(self.position, np.zeros(1, np.int64))

    def gather(self, k: Recorder, batch: int) -> tuple[Array, Array, Array | None]:
        k.label = "gather"

        def gathered(source: Array) -> Array:
            rows = k.temporary((batch, *source.shape[1:]), source.dtype)
            k.GatherBatch(rows, source, self.order, self.position)
            return rows

        return gathered(self.x), gathered(self.y), None if self.w is None else gathered(self.w)

    def program(self, key: Hashable, record: Callable[[], Program]) -> Program:
        """The program kept under `key`, recorded now if it is not among the last few used."""
        self.programs[key] = program = self.programs.pop(key, None) or record()
        if len(self.programs) > KEPT_PROGRAMS:
            del self.programs[next(iter(self.programs))]
        return program
