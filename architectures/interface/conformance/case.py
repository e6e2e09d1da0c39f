"""What the table says about one kernel."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..declaration import KERNELS, Declaration
from .bounds import Tolerance

# One call: the extents named in the kernel's declaration, its settings, and any of
#   without    the optional operands to leave out
#   in_place   the input that shares the first operand's memory
#   edit       an `Edit` that makes this call's inputs special
#   limited_by  as in KernelCase, for this timing size alone
Size = Mapping[str, Any]

# Changes operands, which start uniform in (-1, 1) or as integer zeros. Takes them, the size, and a generator.
Edit = Callable[[SimpleNamespace, SimpleNamespace, np.random.Generator], None]


@dataclass(frozen=True, eq=False)
class KernelCase:
    """The sizes at which a kernel is checked and timed."""

    method: Callable[..., None]
    check: Sequence[Size]
    time: Mapping[str, Size]  # at least "tiny" and "large"
    tolerance: Tolerance
    prepare: Edit | None = None  # brings every call's inputs into the kernel's domain
    flops: Callable[[Any], float] | None = None  # of the direct algorithm, where it multiplies and adds
    moved: Callable[[Any], float] | None = None  # real numbers read and written, if not all operands whole
    limited_by: str = ""  # what sets its speed, if neither multiply-adds nor memory do
    rejects: Sequence[Size] = ()  # calls to refuse, beyond those the declaration implies

    @property
    def kernel(self) -> Declaration:
        return KERNELS[self.method.__name__]


def mix(count: int = 0, /, **choices: Sequence[Any]) -> list[Size]:
    """At least `count` sizes that use every choice, in shuffled company. A full grid would take too long."""
    count = max(count, *map(len, choices.values()))
    shuffler, columns = random.Random(count), []
    for values in choices.values():
        rounds = -(-count // len(values))
        columns.append(
            [value for _ in range(rounds) for value in shuffler.sample(values, len(values))][:count]
        )
    return [dict(zip(choices, row, strict=True)) for row in zip(*columns, strict=True)]


def varied(sizes: Sequence[Size], **choices: Sequence[Any]) -> list[Size]:
    """The sizes, each with one pick from every choice."""
    return [{**picks, **size} for size, picks in zip(sizes, mix(len(sizes), **choices), strict=True)]


def timed(sizes: Mapping[str, Size], **settings: Any) -> dict[str, Size]:
    """Timing sizes with some settings in common."""
    return {name: {**settings, **size} for name, size in sizes.items()}
