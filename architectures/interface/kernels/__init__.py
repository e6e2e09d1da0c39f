"""Every kernel, declared once. A docstring is the formula.

Arrays are contiguous and channels-last, and destinations come first. An output may not overlap another
operand, except that it may be the very same memory as an input named by `in_place`.
"""

from .convolution import ConvolutionKernels
from .elementwise import ElementwiseKernels
from .losses import LossKernels
from .normalization import NormalizationKernels
from .optimizers import OptimizerKernels
from .pooling import PoolingKernels
from .recurrent import RecurrentKernels
from .shapes import ShapeKernels


class Kernels(
    ConvolutionKernels,  # includes the dense kernels
    ElementwiseKernels,
    LossKernels,
    NormalizationKernels,
    OptimizerKernels,
    PoolingKernels,
    RecurrentKernels,
    ShapeKernels,
):
    """The whole interface: an architecture's class runs these at once, and a Recorder notes them."""
