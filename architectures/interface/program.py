"""Recording launches once, and replaying them."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .declaration import Array, Declaration, Launch
from .kernels import Kernels

if TYPE_CHECKING:
    from .architecture import Architecture


@dataclass(eq=False)
class Workspace:
    """Settings and working memory that programs share. Only one of them may run at a time.

    `scratch_limit` is the most bytes of scratch space for each thread (or for a device).
    """

    threads: int | None = None
    scratch_limit: int | None = None
    memory: Array | None = None  # the architecture's to manage


@dataclass(frozen=True)
class Pause:
    """Host work between two launches. It may use any array that is not a temporary."""

    work: Callable[[], None]


@dataclass(frozen=True)
class Recording:
    """Everything an architecture needs to build a program; `Recorder` explains the fields."""

    launches: Sequence[Launch | Pause]
    workspace: Workspace
    batch: int | None = None
    temporaries: Sequence[Array] = ()
    constants: Sequence[Array] = ()
    source: Array | None = None
    result: Array | None = None


class Recorder(Kernels):
    """Checks and notes the kernels called on it. `batch` is the number of samples that they work on."""

    def __init__(self, architecture: "type[Architecture]", workspace: Workspace, batch: int | None) -> None:
        self.architecture, self.workspace, self.batch = architecture, workspace, batch
        self.label = ""  # names the launches that follow, in profiles
        self._launches: list[Launch | Pause] = []
        self._temporaries: list[Array] = []

    def _architecture(self) -> "type[Architecture]":
        return self.architecture

    def _call(self, kernel: Declaration, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        launch = kernel.bind(self.architecture, args, kwargs)
        self._launches.append(dataclasses.replace(launch, label=self.label))

    def temporary(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        """An array that only this program's launches use, and that each step writes before it reads.

        The architecture is free to keep the values elsewhere, a few samples at a time, or nowhere.
        """
        self._temporaries.append(self.architecture.empty(shape, dtype))
        return self._temporaries[-1]

    def pause(self, work: Callable[[], None]) -> None:
        """Call `work` here in every step, when all earlier launches are done and no later one has begun."""
        self._launches.append(Pause(work))

    def finish(
        self, *, constants: Sequence[Array] = (), source: Array | None = None, result: Array | None = None
    ) -> "Program":
        """Build the program.

        No launch writes to `constants`, so what derives from them alone may be kept from run to run.
        `source` and `result` are for `Program.map`: whole arrays (not temporaries) of `batch` rows, the
        first only read and the second only written, with no row of the result depending on another row.
        """
        launches, temporaries = tuple(self._launches), tuple(self._temporaries)
        return self.architecture.build(
            Recording(launches, self.workspace, self.batch, temporaries, tuple(constants), source, result)
        )


class Program:
    """A recorded step. This one is a Python loop over an architecture's implementations."""

    def __init__(self, architecture: "type[Architecture]", recording: Recording) -> None:
        self.architecture, self.recording = architecture, recording

    def run(self, steps: int = 1, reload: bool = True) -> None:
        """Replay the step. `reload=False` promises that the constants are as in this program's last run."""
        for _ in range(steps):
            for launch in self.recording.launches:
                self._execute(launch)

    def map(self, results: Array, sources: Array, reload: bool = True) -> None:
        """Fill `results` by sending any number of `sources` rows through the step, a batch at a time.

        Both are contiguous, with the dtype and row shape of the recorded result and source, and both are
        NumPy arrays or both the architecture's own.
        """
        self._check_rows(results, sources)
        source, result, architecture = self.recording.source, self.recording.result, self.architecture
        assert source is not None and result is not None
        for first in range(0, len(sources), len(source)):
            rows = sources[first : first + len(source)]
            architecture.assign(source[: len(rows)], rows)
            self.run(1, reload and first == 0)
            done = result[: len(rows)]
            on_host = isinstance(results, np.ndarray)
            results[first : first + len(rows)] = architecture.to_numpy(done) if on_host else done

    def profile(self, steps: int = 10) -> list[tuple[str, float]]:
        """Replay the step, and return each launch's name and mean seconds."""
        seconds = [0.0] * len(self.recording.launches)
        for _ in range(steps):
            for index, launch in enumerate(self.recording.launches):
                start = time.perf_counter()
                self._execute(launch)
                self.architecture.synchronize()
                seconds[index] += (time.perf_counter() - start) / steps
        return list(zip(map(title, self.recording.launches), seconds, strict=True))

    def _execute(self, launch: Launch | Pause) -> None:
        if isinstance(launch, Pause):
            launch.work()
        else:
            self.architecture.implementations[launch.kernel.name](**launch.arguments)

    @functools.cached_property
    def _row_formats(self) -> tuple[tuple[tuple[int, ...], np.dtype], ...]:
        source, result = self.recording.source, self.recording.result
        if source is None or result is None:
            raise ValueError("map needs a program finished with a source and a result")
        return (result.shape[1:], result.dtype), (source.shape[1:], source.dtype)

    def _check_rows(self, results: Array, sources: Array) -> None:
        formats = (results.shape[1:], results.dtype), (sources.shape[1:], sources.dtype)
        contiguous = results.flags.c_contiguous and sources.flags.c_contiguous
        if formats != self._row_formats or len(results) != len(sources) or not contiguous:
            (result_row, result_type), (source_row, source_type) = self._row_formats
            raise ValueError(
                f"sources must be a contiguous {source_type} array with rows of shape {source_row}, "
                f"and results a contiguous {result_type} array with as many rows of shape {result_row}"
            )


def title(launch: Launch | Pause) -> str:
    """A launch's name in profiles."""
    return "host work" if isinstance(launch, Pause) else f"{launch.label} {launch.kernel.name}".strip()
