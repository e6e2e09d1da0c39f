"""Sizes and inputs that several families use."""

import math
from typing import Any

import numpy as np

from ...activation import FORMULAS, IDENTITY, RELU, Activation
from ..case import Edit, Size

# Around the edges of vectors (4 to 16 lanes), register tiles (to 64 by 14) and device tiles (to 128).
WIDTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 48, 49, 63, 64, 65, 129)
HEIGHTS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15, 17, 29, 33, 65, 129)
# The last is long enough to be cut among threads.
LENGTHS = (1, 3, 4, 7, 8, 9, 15, 16, 17, 33, 63, 64, 65, 255, 257, 1025, 40_003)

ACTIVATIONS = (*map(Activation, FORMULAS), Activation("leaky_relu", 0.3), Activation("elu", 0.5))
FUSED = (IDENTITY, IDENTITY, RELU, RELU, *ACTIVATIONS)

LARGE = 1 << 22  # elements: well beyond a core's own cache
FLAT_TIMES: dict[str, Size] = {"tiny": {"shape": (256,)}, "large": {"shape": (LARGE,)}}
ROW_TIMES: dict[str, Size] = {"tiny": {"rows": (16,), "n": 16}, "large": {"rows": (LARGE // 256,), "n": 256}}
EXPONENTIALS = "exponentials"


def flat_sizes(axis: str = "shape") -> list[Size]:
    return [{axis: shape} for shape in (*((n,) for n in LENGTHS), (5, 7), (3, 2, 4, 9))]


def row_sizes(rows: str, columns: str) -> list[Size]:
    """Any number of leading axes, by a width."""
    leading = [(height,) for height in HEIGHTS] + [(2, 3), (3, 5, 2), (2, 2, 3, 2)]
    pairs = [
        *zip(leading, reversed(WIDTHS), strict=True),
        ((1500,), 1),
        ((3, 700), 10),
        ((3,), 1100),
        ((300,), 70),
    ]
    return [{rows: shape, columns: width} for shape, width in pairs]


def row_count(size: Any) -> int:
    return math.prod(size.rows)


def nan_in(name: str, whole_sample: bool = False) -> Edit:
    """A NaN in an operand's second row, which must reach that row's results and no others."""

    def edit(operands: Any, size: Any, rng: np.random.Generator) -> None:
        row = getattr(operands, name)[1:2].reshape(-1)
        row[slice(None) if whole_sample else rng.integers(row.size)] = np.nan

    edit.__name__ = f"nan_in_{name}"
    return edit


def hostile_indices(indices: np.ndarray, count: int, rng: np.random.Generator) -> None:
    """Replace half of the indices into `count` items: by other items, and by values that wrap or overflow."""
    limits = np.iinfo(indices.dtype)
    wild = [-1, -2, -count, count, count + 1, limits.min, limits.max, limits.max // 2 + 1]
    if limits.bits == 64:
        wild += [2**31, 2**32, -(2**32)]
    choices = np.array([*wild, *rng.integers(count, size=len(wild)).tolist()], indices.dtype)
    chosen = rng.random(indices.shape) < 0.5
    indices[chosen] = rng.choice(choices, chosen.sum())
