"""Kernels that move values without changing them."""

from ..interface import Array
from .storage import flat, store
from .windows import points, position


def Rearrange(y: Array, x: Array, axes: tuple[int, ...]) -> None:
    moved = [0.0] * y.size
    for point, value in zip(points(x.shape), flat(x), strict=True):
        moved[position([point[axis] for axis in axes], y.shape)] = value
    store(y, moved)


def GatherBatch(y: Array, x: Array, order: Array | None, position: Array) -> None:
    def sample(place: int) -> list[float]:
        if order is not None:
            place = order[place].item() if 0 <= place < len(order) else -1
        return flat(x[place]) if 0 <= place < len(x) else [0.0] * y[0].size

    store(y, [sample(position.item() + i) for i in range(len(y))])


def Advance(counter: Array, by: int) -> None:
    wrapped = (counter.item() + int(by) + 2**63) % 2**64 - 2**63
    store(counter, [wrapped])
