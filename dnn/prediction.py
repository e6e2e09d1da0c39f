"""Scoring any number of samples in bounded memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from architectures.interface import Array, Program

from . import checks
from .core import Core
from .inputs import CHUNK_VALUES
from .tracing import Trace

BATCHES_PER_CALL = 16  # between which Ctrl-C is heard
KEPT_BYTES = 1 << 28  # each program may hold its own copy of the weights


def _power_of_two_within(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)


def natural_batch(core: Core) -> int:
    """Enough samples to keep the architecture busy, and few enough for their activations to stay small."""
    values = core.graph.values_per_sample
    return _power_of_two_within(min(max(2**23 // values, 32), 2**27 // values, 4096))


def record_prediction(core: Core, batch: int) -> Program:
    architecture, k = core.architecture, core.record(batch)
    source = architecture.zeros((batch, *core.graph.input_shape), core.dtype)
    result = architecture.empty((batch, *core.graph.output_shape), core.dtype)
    y = Trace(core, k).forward(source).array
    core.loss.record_output(k, result.reshape(batch, -1), y.reshape(batch, -1))
    return k.finish(constants=[core.values], source=source, result=result)


@dataclass(slots=True)
class _Kept:
    program: Program
    version: int = -1  # of the weights that it last ran with


class Predictor:
    """Keeps a few programs, whose batches are powers of two. Serves one pipeline."""

    def __init__(self, core: Core) -> None:
        self.core, self.intake, self.batch = core, core.intake, natural_batch(core)
        self.dtype, self.input_shape, self.output_shape = (
            core.dtype,
            core.graph.input_shape,
            core.graph.output_shape,
        )
        self.transforms = bool(
            core.pipeline and (core.pipeline.transforms or core.pipeline.target_transforms)
        )
        self.programs: dict[int, _Kept] = {}

    def predict(self, x: Any, batch_size: int | None) -> Array:
        batch = (
            self.batch if batch_size is None else _power_of_two_within(checks.whole("batch_size", batch_size))
        )
        # One event takes a few microseconds, so what needs no conversion takes the shortest way.
        if type(x) is np.ndarray and x.dtype is self.dtype and x.shape[1:] == self.input_shape:
            rows, flags = len(x), x.flags
            if 0 < rows <= batch and flags.c_contiguous and flags.aligned and not self.transforms:
                scores = np.empty((rows, *self.output_shape), self.dtype)
                self._map(scores, x, 1 << (rows - 1).bit_length())
                return scores
        if not isinstance(x, np.ndarray) and self.core.architecture.owns(x):
            return self._predict_on_device(x, batch)
        return self._predict_on_host(self.intake.samples(x), batch)

    def _map(self, scores: Array, x: Array, batch: int) -> None:
        kept = self.programs.get(batch) or self._build(batch)
        version = self.core.version
        kept.program.map(scores, x, kept.version != version)
        kept.version = version

    def _build(self, batch: int) -> _Kept:
        while len(self.programs) >= max(KEPT_BYTES // self.core.values.nbytes, 3):
            del self.programs[next(iter(self.programs))]
        self.programs[batch] = _Kept(record_prediction(self.core, batch))
        return self.programs[batch]

    def _predict_on_host(self, x: np.ndarray, batch: int) -> np.ndarray:
        scores, pipeline = np.empty((len(x), *self.output_shape), self.dtype), self.intake.pipeline
        batch = min(batch, 1 << (len(x) - 1).bit_length())
        step = batch * BATCHES_PER_CALL
        if self.transforms or x.dtype != self.dtype or not x.flags.c_contiguous:
            step = min(step, batch * max(CHUNK_VALUES // (batch * self.intake.row_values), 1))
        for first in range(0, len(x), step):
            part = scores[first : first + step]
            self._map(part, self.intake.inputs(x[first : first + step]), batch)
            if pipeline and pipeline.target_transforms:
                part[...] = pipeline.restore(part)
        return scores

    def _predict_on_device(self, x: Array, batch: int) -> Array:
        architecture = self.core.architecture
        if self.transforms or x.dtype.kind not in "biuf":  # transforms and messages are the host's work
            return architecture.asarray(self.predict(architecture.to_numpy(x), batch))
        self.intake.check_sample_shape(x.shape)
        scores = architecture.empty((len(x), *self.output_shape), self.dtype)
        batch = min(batch, 1 << (len(x) - 1).bit_length())
        for first in range(0, len(x), step := batch * BATCHES_PER_CALL):
            part = architecture.asarray(x[first : first + step], self.dtype).reshape(-1, *self.input_shape)
            self._map(scores[first : first + step], part, batch)
        return scores
