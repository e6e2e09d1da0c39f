"""Arrays that show when a kernel strays beyond them."""

import numpy as np

from ..architecture import Architecture

_ALIGNMENT = 256  # bytes
_GUARD = 256  # elements on each side, at least


class Guarded:
    """An architecture's array that lies `shift` elements past an aligned address, between guard zones.

    The zones hold signalling NaNs with their own `mark`: reading one spoils the result, while arithmetic on
    one, or a copy from another array's zone, changes its bits.
    """

    def __init__(self, architecture: type[Architecture], values: np.ndarray, mark: int, shift: int) -> None:
        size, dtype = values.itemsize, values.dtype
        self._architecture, self._shape = architecture, values.shape
        self.buffer = architecture.empty((values.size + 2 * _GUARD + _ALIGNMENT,), dtype)
        self.start = _GUARD + -architecture.address(self.buffer) % _ALIGNMENT // size + shift
        self._inside = slice(self.start, self.start + values.size)
        infinity = np.array(np.inf, f"f{size}").view(f"u{size}")
        self._before = np.full(self.buffer.shape, infinity + 1 + mark, f"u{size}")
        self._before.view(dtype)[self._inside] = values.reshape(-1)
        architecture.assign(self.buffer, self._before.view(dtype))
        self.array = self.buffer[self._inside].reshape(values.shape)

    def inspect(self) -> tuple[np.ndarray, bool, list[int]]:
        """The values now, whether their bits changed, and the flat indices of writes outside the array."""
        now = self._architecture.to_numpy(self.buffer)
        changed = now.view(self._before.dtype) != self._before
        written = bool(changed[self._inside].any())
        changed[self._inside] = False
        return (
            now[self._inside].reshape(self._shape),
            written,
            (np.flatnonzero(changed) - self.start).tolist(),
        )
