"""What convolutions and pools share."""

from typing import Any

from architectures.interface import Window

from .base import Layer
from .layout import MAX_RANK, Layout, Shape


class Spatial(Layer):
    """A layer whose samples are (channels, *spatial), and are stored with the channels last."""

    def layouts(self, given: Layout) -> tuple[Layout, Layout]:
        return Layout.channels_last(given.shape), Layout.channels_last(self.output_shape(given.shape))


def spatial_axes(shape: Shape) -> Shape:
    if len(shape) < 2:
        raise ValueError("it needs samples of shape (channels, *spatial); put a Reshape before it")
    return shape[1:]


def check_window(**options: Any) -> None:
    """Refuse what would be wrong at any input size. Tuples reveal the rank."""
    rank = max((len(option) for option in options.values() if isinstance(option, tuple)), default=1)
    if rank >= MAX_RANK:
        raise ValueError(f"a window must have fewer than {MAX_RANK} axes, not {rank}")
    kernel, padding = options.pop("kernel"), options.pop("padding")
    # "same" fits every kernel, and a kernel of 1 every padding.
    Window((1,) * rank, kernel, padding="same", **options)
    Window((1,) * rank, 1, padding=padding)
