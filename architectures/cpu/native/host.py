"""The vector unit that code is generated for."""

import functools
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np


@dataclass(frozen=True)
class VectorUnit:
    name: str
    width: int  # bytes
    registers: int

    def lanes(self, dtype: np.dtype) -> int:
        return self.width // dtype.itemsize


AVX512 = VectorUnit("AVX-512", 64, 32)
AVX2 = VectorUnit("AVX2", 32, 16)
NEON = VectorUnit("NEON", 16, 32)
SSE2 = VectorUnit("SSE2", 16, 16)


@dataclass(frozen=True)
class Processor:
    """LLVM's description of the machine. Code for any vector unit is right here; only its own is fast."""

    triple: str
    name: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @functools.cached_property
    def vector_unit(self) -> VectorUnit:
        features = self.features.split(",")
        if not self.is_x86:
            return NEON
        return AVX512 if "+avx512f" in features else AVX2 if "+avx2" in features else SSE2


@functools.cache
def processor() -> Processor:
    return Processor(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )


def vector_unit() -> VectorUnit:
    return processor().vector_unit
