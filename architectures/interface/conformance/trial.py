"""One kernel at one size: its operands, Reference's answer, and the comparison."""

import math
import zlib
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..architecture import Architecture
from ..declaration import Array, implied_extents
from ..program import Workspace
from .case import KernelCase, Size
from .guards import Guarded

_UNWRITTEN_INDEX = -123456789


class ConformanceError(AssertionError):
    """An architecture does not do what the interface says."""


def reference() -> type[Architecture]:
    from ...reference import Reference  # which itself builds on the interface

    return Reference


class Trial:
    """The same size always gets the same inputs."""

    def __init__(self, case: KernelCase, size: Size) -> None:
        self.case, self.kernel, self.size = case, case.kernel, size
        self.extents = SimpleNamespace(**{**implied_extents(size.values()), **size})

    def __repr__(self) -> str:
        entries = (
            f"{name}={getattr(value, '__name__', value)}" for name, value in self.size.items() if value != ()
        )
        return f"{self.kernel.name}({', '.join(entries)})"

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the operands that this call passes."""
        shapes = {
            name: tuple(extent for axis in operand.axes for extent in self.extents_of(axis))
            for name, operand in self.kernel.operands.items()
            if name not in self.size.get("without", ())
        }
        return {name: shape for name, shape in shapes.items() if 0 not in shape}

    def extents_of(self, axis: str) -> tuple[int, ...]:
        known = vars(self.extents)
        if axis.startswith("*"):
            return tuple(known[axis[1:]])
        return (int(axis) if axis.isdigit() else math.prod(known[factor] for factor in axis.split("*")),)

    @cached_property
    def _operands(self) -> dict[str, np.ndarray]:
        rng, arrays = np.random.default_rng(zlib.crc32(repr(self).encode())), {}
        for name, shape in self.shapes.items():
            operand = self.kernel.operands[name]
            if operand.dtype is not None and operand.dtype.kind == "i":
                arrays[name] = np.full(shape, 0 if operand.reads else _UNWRITTEN_INDEX, operand.dtype)
            else:
                arrays[name] = rng.uniform(-1, 1, shape) if operand.reads else np.full(shape, np.nan)
        for edit in (self.case.prepare, self.size.get("edit")):
            if edit:
                edit(SimpleNamespace(**{**dict.fromkeys(self.kernel.operands), **arrays}), self.extents, rng)
        if shared := self.size.get("in_place"):
            arrays[next(iter(arrays))] = arrays[shared]
        return arrays

    def operands(self, dtype: DTypeLike) -> dict[str, np.ndarray]:
        """Fresh NumPy copies, in which the outputs are NaN."""
        declared = self.kernel.operands
        return {
            name: values.astype(dtype if declared[name].dtype is None else values.dtype)
            for name, values in self._operands.items()
        }

    def call(self, kernels: Any, arrays: Mapping[str, Array]) -> None:
        """Call the kernel on an architecture or a recorder."""
        parameters = self.kernel.signature.parameters
        settings = {name: value for name, value in self.size.items() if name in parameters}
        getattr(kernels, self.kernel.name)(**{**settings, **dict.fromkeys(self.kernel.operands), **arrays})

    @cached_property
    def expected(self) -> dict[str, np.ndarray]:
        """Reference's outputs in float64."""
        arrays = self.operands("float64")
        self.call(reference(), arrays)
        return {name: array for name, array in arrays.items() if self.kernel.operands[name].writes}

    def place(self, architecture: type[Architecture], dtype: DTypeLike, shift: int = 0) -> dict[str, Guarded]:
        operands = enumerate(self.operands(dtype).items())
        return {name: Guarded(architecture, values, mark, shift) for mark, (name, values) in operands}

    def run(
        self,
        architecture: type[Architecture],
        dtype: DTypeLike = "float32",
        shift: int = 0,
        workspace: Workspace | None = None,
    ) -> dict[str, np.ndarray]:
        """The outputs, if nothing else was written. With a workspace, the call is recorded and replayed."""
        placed = self.place(architecture, dtype, shift)
        arrays = {name: guarded.array for name, guarded in placed.items()}
        if shared := self.size.get("in_place"):
            arrays[shared] = next(iter(arrays.values()))
        if workspace is None:
            self.call(architecture, arrays)
        else:
            recorder = architecture.record(workspace)
            self.call(recorder, arrays)
            recorder.finish().run()
        outputs = {}
        for name, guarded in placed.items():
            values, written, strays = guarded.inspect()
            if strays:
                problem = f"wrote outside {name}, which has {values.size} elements, at {strays[:8]}"
                raise self.failure(architecture, dtype, shift, problem)
            if self.kernel.operands[name].writes:
                outputs[name] = values
            elif written:
                raise self.failure(architecture, dtype, shift, f"changed its input {name}")
        return outputs

    def check(
        self,
        architecture: type[Architecture],
        dtype: DTypeLike = "float32",
        shift: int = 0,
        workspace: Workspace | None = None,
    ) -> None:
        """Raise ConformanceError unless `run` agrees with Reference."""
        for name, found in self.run(architecture, dtype, shift, workspace).items():
            if problem := self._disagreement(name, found, np.dtype(dtype)):
                raise self.failure(architecture, dtype, shift, problem)

    def failure(
        self, architecture: type[Architecture], dtype: DTypeLike, shift: int, problem: str
    ) -> ConformanceError:
        placement = ", unaligned" if shift else ""
        return ConformanceError(f"{architecture}.{self} in {np.dtype(dtype)}{placement}: {problem}")

    def _disagreement(self, name: str, found: np.ndarray, dtype: np.dtype) -> str | None:
        expected = self.expected[name].astype(found.dtype)
        same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        inexact = ~same & np.isfinite(found) & np.isfinite(expected) & (found.dtype.kind == "f")
        if (wrong := ~same & ~inexact).any():
            worst, verdict = np.argmax(wrong), f"{wrong.sum()} of {wrong.size} are unwritten or wrong"
        else:
            error = np.abs(np.subtract(found, expected, out=np.zeros(found.shape), where=inexact))
            finite = np.nan_to_num(expected.astype(float), posinf=0, neginf=0)
            excess = self.case.tolerance(self.extents, name).excess(error, finite, dtype)
            if excess <= 1:
                return None
            worst, verdict = np.argmax(error), f"the error is {excess:.3g} times the bound"
        index = [int(i) for i in np.unravel_index(worst, found.shape)]
        return f"{name}{index} of {found.shape} is {found.flat[worst]}, not {expected.flat[worst]}; {verdict}"


@cache
def trials_of(case: KernelCase) -> tuple[Trial, ...]:
    """A case's checks, kept so that Reference answers each only once."""
    return tuple(Trial(case, size) for size in (*case.check, *_in_place_sizes(case)))


def _in_place_sizes(case: KernelCase) -> Iterator[Size]:
    for name in sorted(case.kernel.in_place):
        yield from ({**size, "in_place": name} for size in case.check[::2])
