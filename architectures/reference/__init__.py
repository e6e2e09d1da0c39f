"""The readable definition of every kernel: Python loops over Python floats.

Arrays are only storage. Each kernel computes in double precision and rounds once, as it stores.
"""

from typing import final

from ..interface import Architecture, implementations_in
from . import convolution, dense, elementwise, losses, normalization, optimizers, pooling, recurrent, shapes

__all__ = ["Reference"]


@final
class Reference(Architecture):
    """Slow and plain: what the other architectures are checked against."""

    implementations = implementations_in(
        convolution, dense, elementwise, losses, normalization, optimizers, pooling, recurrent, shapes
    )

    @classmethod
    def describe(cls) -> str:
        return "Reference: plain Python loops"
