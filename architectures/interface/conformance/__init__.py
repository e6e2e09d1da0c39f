"""The table of kernel cases, and the checks that hold an architecture to it."""

from .case import KernelCase
from .cases import CASES
from .suite import check_architecture, check_kernel
from .trial import ConformanceError, Trial

__all__ = ["CASES", "ConformanceError", "KernelCase", "Trial", "check_architecture", "check_kernel"]
