"""Time each kernel of the case table, as a recorded launch, against what the machine can do.

A call's floor is the longer of its multiply-adds at peak speed and a copy of the bytes that it must move.
Its share is that floor over its time. Arithmetic is counted for the direct algorithm, so a convolution that
saves multiplications can pass 100%. Reference is timed at the tiny sizes only.
"""

import argparse
import contextlib
import fnmatch
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

import architectures
from architectures import Architecture, Reference
from architectures.interface import ArchitectureUnavailable, Workspace
from architectures.interface.conformance import CASES, Trial

from .machine import allowed_cores, processor
from .output import figure, percent, print_table, status, write_json
from .timing import Repeatable, Stopwatch, repeating

ROUNDS = 5
GOALS = {"compute": 0.8, "memory": 0.7}
DEVICE_PEAK_SIZE = {"m": 4096, "n": 4096, "k": 4096}


@dataclass(frozen=True)
class Measurement:
    architecture: str
    kernel: str
    size: str
    call: str
    seconds: float
    gflops: float | None
    gigabytes_per_second: float
    bound: str  # "compute" or "memory", whichever floor is higher
    share: float
    limited_by: str  # what else the call waits for, if anything


class Bench:
    """Times launches on one architecture."""

    def __init__(self, architecture: type[Architecture], dtype: str, threads: int, duration: float) -> None:
        self.architecture, self.dtype, self.threads, self.duration = architecture, dtype, threads, duration
        self.on_host = architecture.free_memory() is None
        self.copy_seconds = cache(self._copy_seconds)
        self.peak = self._peak()

    def measure(self, kernel: str, size: str) -> Measurement:
        case = CASES[kernel]
        trial = Trial(case, case.time[size])
        seconds, (moved, footprint) = self._replay_seconds(trial), self._bytes(trial)
        flops = case.flops(trial.extents) if case.flops else 0
        # The copy touches as much memory as the kernel, so that both fit the same level of cache.
        floors = {"compute": flops / self.peak, "memory": self.copy_seconds(footprint) * moved / footprint}
        bound = max(floors, key=floors.__getitem__)
        return Measurement(
            *(self.architecture.__name__, kernel, size, repr(trial), seconds),
            gflops=flops / seconds / 1e9 if flops else None,
            gigabytes_per_second=moved / seconds / 1e9,
            bound=bound,
            share=floors[bound] / seconds,
            limited_by="latency" if size == "tiny" else trial.size.get("limited_by", case.limited_by),
        )

    def _peak(self) -> float:
        """The processor's multiply-adds per second, or a device's speed at one very large product."""
        if self.on_host:
            from architectures.cpu.peak import flops_per_second

            return flops_per_second(self.dtype, self.threads)
        product = Trial(CASES["Multiply"], DEVICE_PEAK_SIZE)
        return 2 * math.prod(DEVICE_PEAK_SIZE.values()) / self._replay_seconds(product)

    def _bytes(self, trial: Trial) -> tuple[int, int]:
        """How many the call reads and writes, and how many different ones it touches."""
        real, moved, footprint = np.dtype(self.dtype), 0, 0
        for name, shape in trial.shapes.items():
            operand = trial.kernel.operands[name]
            size = math.prod(shape) * (real if operand.dtype is None else operand.dtype).itemsize
            moved, footprint = moved + size * (operand.reads + operand.writes), footprint + size
        if trial.case.moved:
            moved = int(trial.case.moved(trial.extents)) * real.itemsize
        return moved, min(moved, footprint)

    def _copy_seconds(self, footprint: int) -> float:
        """Half of the bytes read and half written. NumPy competes, so that a slow Copy flatters nobody."""
        count = max(1, footprint // 2 // np.dtype(self.dtype).itemsize)
        seconds = [self._replay_seconds(Trial(CASES["Copy"], {"shape": (count,)}))]
        if self.on_host:
            source, target = np.ones((2, count), self.dtype)
            seconds.append(self._seconds(repeating(lambda: np.copyto(target, source))))
        return min(seconds)

    def _replay_seconds(self, trial: Trial) -> float:
        arrays = {}
        for name, values in trial.operands(self.dtype).items():
            arrays[name] = self.architecture.empty(values.shape, values.dtype)
            self.architecture.assign(arrays[name], values)
        recorder = self.architecture.record(Workspace(threads=self.threads))
        trial.call(recorder, arrays)
        program = recorder.finish()

        def replay(steps: int) -> None:
            program.run(steps)
            self.architecture.synchronize()

        return self._seconds(replay)

    def _seconds(self, repeat: Repeatable) -> float:
        stopwatch = Stopwatch(repeat)
        return statistics.median(stopwatch(self.duration / ROUNDS) for _ in range(ROUNDS))


def _usable() -> Iterator[type[Architecture]]:
    for name in architectures.BUILT_IN:
        with contextlib.suppress(ArchitectureUnavailable):
            yield architectures.resolve(name)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatch(name.lower(), pattern.lower()) for pattern in patterns)


def _report(bench: Bench, measurements: Sequence[Measurement]) -> None:
    print(f"{bench.architecture.describe()}; {processor()}, {bench.dtype}, threads: {bench.threads}")
    print(f"Peak: {figure(bench.peak / 1e9)} GFLOP/s\n")
    rows = [
        [
            *(m.kernel, m.size, m.bound, m.limited_by),
            *(figure(m.seconds * 1e6), figure(m.gflops), figure(m.gigabytes_per_second), percent(m.share)),
        ]
        for m in measurements
    ]
    print_table(["kernel", "size", "floor", "waits for", "µs", "GFLOP/s", "GB/s", "share"], rows, labels=4)
    for bound, goal in GOALS.items():
        if large := [m for m in measurements if m.size == "large" and m.bound == bound]:
            short = [f"{m.kernel} {percent(m.share)}" for m in large if m.share < goal]
            print(f"{len(large) - len(short)} of {len(large)} large {bound} cases reach {goal:.0%}", end="")
            print(f"; short: {', '.join(short)}\n" if short else "\n")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kernels", description=__doc__)
    parser.add_argument("kernels", nargs="*", default=["*"], help="names, or patterns such as '*conv*'")
    parser.add_argument("--architectures", nargs="+", metavar="NAME", help="default: all that can run here")
    parser.add_argument(
        "--sizes", nargs="+", default=["*"], metavar="NAME", help="tiny, large, depthwise, ..."
    )
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--threads", type=int, default=allowed_cores())
    parser.add_argument("--duration", type=float, default=0.2, help="seconds for each measurement")
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args(arguments)

    calls = [
        (kernel, size)
        for kernel, case in CASES.items()
        for size in case.time
        if _matches(kernel, options.kernels) and _matches(size, options.sizes)
    ]
    if not calls:
        parser.error(f"no such kernel and size; the kernels are {', '.join(CASES)}")
    try:
        chosen = [*map(architectures.resolve, options.architectures or ())] or list(_usable())
    except (ValueError, ArchitectureUnavailable) as error:
        parser.error(str(error))

    results: list[Measurement] = []
    peaks = {}
    for architecture in chosen:
        if feasible := [call for call in calls if architecture is not Reference or call[1] == "tiny"]:
            status(f"timing {len(feasible)} calls on {architecture}")
            bench = Bench(architecture, options.dtype, options.threads, options.duration)
            measurements = [bench.measure(*call) for call in feasible]
            _report(bench, measurements)
            results += measurements
            peaks[architecture.__name__] = bench.peak / 1e9
        else:
            status(f"{architecture} is timed at the tiny sizes only")
    if options.json:
        write_json(
            options.json,
            dtype=options.dtype,
            threads=options.threads,
            peak_gflops=peaks,
            results=list(map(asdict, results)),
        )


if __name__ == "__main__":
    main()
