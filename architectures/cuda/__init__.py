"""NVIDIA GPUs, through CuPy."""

from .architecture import Cuda

__all__ = ["Cuda"]
