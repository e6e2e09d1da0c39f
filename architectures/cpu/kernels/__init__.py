"""Each kernel of the interface, lowered to stages. Routes are chosen from shapes, by estimated cycles."""

from ...interface import implementations_in
from . import convolution, dense, elementwise, losses, normalization, optimizers, pooling, recurrent, shapes

IMPLEMENTATIONS = implementations_in(
    convolution, dense, elementwise, losses, normalization, optimizers, pooling, recurrent, shapes
)
