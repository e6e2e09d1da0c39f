"""What a recorded program must do, beyond its single launches."""

import numpy as np

from ..architecture import Architecture
from .trial import ConformanceError


def check_programs(architecture: type[Architecture]) -> None:
    _check_replay(architecture)
    _check_map(architecture)


def _expect(architecture: type[Architecture], what: str, found: object, expected: object) -> None:
    if found != expected:
        raise ConformanceError(f"{architecture}'s {what}: {found}, not {expected}")


def _check_replay(architecture: type[Architecture]) -> None:
    """Each step takes the next row, and the host sees the running sum between two launches."""
    rows = architecture.asarray([[1], [10], [100], [1000]], "float32")
    total, position = architecture.zeros((1, 1)), architecture.zeros((1,), "int64")
    seen: list[tuple[float, int]] = []

    def state() -> tuple[float, int]:
        return architecture.to_numpy(total).item(), architecture.to_numpy(position).item()

    recorder = architecture.record()
    row = recorder.temporary((1, 1), "float32")
    recorder.GatherBatch(row, rows, None, position)
    recorder.ScaleAdd(total, row)
    recorder.pause(lambda: seen.append(state()))
    recorder.Advance(position)
    program = recorder.finish()
    _expect(architecture, "state after recording alone", state(), (0, 0))
    program.run(3)
    program.run()
    _expect(architecture, "state at each pause", seen, [(1, 0), (11, 1), (111, 2), (1111, 3)])
    _expect(architecture, "state after four steps", state(), (1111, 4))


def _check_map(architecture: type[Architecture]) -> None:
    """Rows go through in batches, the last one short, and a changed constant is noticed."""
    x, y, w = architecture.zeros((4, 2)), architecture.zeros((4, 1)), architecture.zeros((1, 2))
    recorder = architecture.record(batch=4)
    recorder.MultiplyTranspose(y, x, w)
    program = recorder.finish(constants=[w], source=x, result=y)
    sources = np.arange(22, dtype="float32").reshape(11, 2)
    for weights in np.array([[[1, 2]], [[-3, 5]]], "float32"):
        architecture.assign(w, weights)
        results = np.full((11, 1), np.nan, "float32")
        program.map(results, sources)
        _expect(architecture, "mapped rows", results.tolist(), (sources @ weights.T).tolist())
