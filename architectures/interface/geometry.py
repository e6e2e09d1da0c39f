"""The geometry of a window that slides over any number of axes."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

PerAxis = int | Sequence[int]
Padding = str | int | Sequence[int | Sequence[int]]

MAX_EXTENT = 2**31 - 1  # of a padded sample's positions, so that a position fits 32 bits


def _whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= value <= MAX_EXTENT:
        raise ValueError(f"{name} must be between {least} and {MAX_EXTENT}, not {value}")
    return operator.index(value)


def _spread(name: str, value: Any, rank: int) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, list | tuple) else (value,) * rank
    if len(values) != rank:
        raise ValueError(f"{name} {value!r} has {len(values)} entries where {rank} are needed")
    return values


def per_axis(name: str, value: PerAxis, rank: int, least: int = 1) -> tuple[int, ...]:
    """One checked whole number for each axis."""
    return tuple(_whole(name, entry, least) for entry in _spread(name, value, rank))


@dataclass(frozen=True, init=False)
class Window:
    """Along each axis, tap t of output o reads input position o * stride + t * dilation - before.

    `padding` is "valid", "same" (ceil(input / stride) outputs; an odd zero goes last), a number, or for
    each axis a number or a (before, after) pair. With `ceil`, a last window that overhangs the padding
    counts too, unless it would start beyond the input. `groups` matters to convolutions alone.
    Positions and taps are numbered in row-major order.
    """

    input: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    dilation: tuple[int, ...]
    groups: int
    ceil: bool
    output: tuple[int, ...]

    def __init__(
        self,
        input: Sequence[int],
        kernel: PerAxis,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        ceil: bool = False,
    ) -> None:
        rank = len(input)
        if rank == 0:
            raise ValueError("a window needs at least one spatial axis")
        fields = vars(self)  # frozen to everyone else
        fields["input"] = per_axis("input size", tuple(input), rank)
        fields["kernel"] = per_axis("kernel", kernel, rank)
        fields["stride"] = per_axis("stride", stride, rank)
        fields["dilation"] = per_axis("dilation", dilation, rank)
        fields["groups"] = _whole("groups", groups, 1)
        fields["ceil"] = bool(ceil)
        fields["padding"] = self._pairs(padding)
        fields["output"] = tuple(self._outputs_along(axis) for axis in range(rank))
        padded = math.prod(size + sum(pair) for size, pair in zip(self.input, self.padding, strict=True))
        if padded > MAX_EXTENT:
            raise ValueError(f"a padded sample has {padded} positions; the limit is {MAX_EXTENT}")

    def _pairs(self, padding: Padding) -> tuple[tuple[int, ...], ...]:
        if padding == "same":
            totals = [
                max((-(-size // stride) - 1) * stride + reach - size, 0)
                for size, stride, reach in zip(self.input, self.stride, self.reach, strict=True)
            ]
            return tuple((total // 2, total - total // 2) for total in totals)
        if isinstance(padding, str) and padding != "valid":
            raise ValueError(f'padding must be "same", "valid" or numbers, not {padding!r}')
        entries = _spread("padding", 0 if padding == "valid" else padding, self.rank)
        return tuple(per_axis("padding", entry, 2, least=0) for entry in entries)

    def _outputs_along(self, axis: int) -> int:
        size, stride, (before, after) = self.input[axis], self.stride[axis], self.padding[axis]
        slack = size + before + after - self.reach[axis]
        count = (slack + (stride - 1 if self.ceil else 0)) // stride + 1
        if self.ceil and (count - 1) * stride >= size + before:
            count -= 1
        if count < 1:
            raise ValueError(
                f"the window spans {self.reach[axis]} along spatial axis {axis}, "
                f"but the padded input has only {size + before + after}"
            )
        return count

    @property
    def rank(self) -> int:
        return len(self.input)

    @property
    def reach(self) -> tuple[int, ...]:
        """The extent of the dilated kernel."""
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilation, strict=True))

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def inputs(self) -> int:
        return math.prod(self.input)

    @property
    def outputs(self) -> int:
        return math.prod(self.output)

    @property
    def pointwise(self) -> bool:
        """Whether every output reads just the input at its own position."""
        return self.taps == 1 and set(self.stride) == {1} and self.input == self.output

    def require_input_in_every_window(self) -> None:
        """Refuse a geometry that pooling cannot serve: one whose window may hold nothing but padding."""
        if set(self.dilation) != {1} or self.groups != 1:
            raise ValueError("a pooling window has no dilation and no groups")
        if any(max(pair) >= size for pair, size in zip(self.padding, self.kernel, strict=True)):
            raise ValueError(f"padding {self.padding} must be smaller than the pooling size {self.kernel}")
