"""Kernels that move values without changing them."""

import math
from types import SimpleNamespace

from ..declaration import Array, In, InOut, Launcher, Out, kernel


def _is_permutation(call: SimpleNamespace) -> None:
    if sorted(call.axes) != list(range(len(call.source))):
        raise ValueError(f"axes {call.axes} do not permute the {len(call.source)} axes of x")
    if call.target != (expected := tuple(call.source[axis] for axis in call.axes)):
        raise ValueError(f"y has shape {call.target}, not {expected}")


def _is_flat(call: SimpleNamespace) -> None:
    if call.n != (expected := math.prod(call.spatial) * call.c):
        raise ValueError(f"a flat sample has {call.n} values, not {expected}")


def _by_position(image: Array) -> Array:
    return image.reshape(len(image), -1, image.shape[-1])


class ShapeKernels(Launcher):
    @kernel(y="*target", x="*source", require=_is_permutation)
    def Rearrange(self, y: Out, x: In, axes: tuple[int, ...]) -> None:
        """y = x.transpose(axes)"""

    @kernel(y="b *sample", x="n *sample", order="p: int64", position="1: int64")
    def GatherBatch(self, y: Out, x: In, order: In | None, position: In) -> None:
        """y[i] = x[order[position + i]], or x[position + i] with no order; 0 if an index is out of range"""

    @kernel(counter="1: int64")
    def Advance(self, counter: InOut, by: int = 1) -> None:
        """counter += by"""

    @kernel(y="b n", x="b *spatial c", require=_is_flat, composed=True)
    def Flatten(self, y: Out, x: In) -> None:
        """y[n] = x[n] with its channels first, as one row"""
        self.Rearrange(y.reshape(len(y), x.shape[-1], -1), _by_position(x), (0, 2, 1))

    @kernel(y="b *spatial c", x="b n", require=_is_flat, composed=True)
    def Deflatten(self, y: Out, x: In) -> None:
        """The inverse of Flatten."""
        self.Rearrange(_by_position(y), x.reshape(len(x), y.shape[-1], -1), (0, 2, 1))
