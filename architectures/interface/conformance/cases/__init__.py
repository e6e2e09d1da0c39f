"""One case for each kernel, by name."""

from . import convolution, dense, elementwise, losses, normalization, optimizers, pooling, recurrent, shapes

_FAMILIES = (dense, convolution, pooling, normalization, elementwise, shapes, losses, optimizers, recurrent)

CASES = {case.kernel.name: case for family in _FAMILIES for case in family.CASES}
