"""Time training on Cuda beside PyTorch, eager and graph-captured, both in float32 without TF32.

A time is for one batch. It leaves out what a call costs once, such as uploading the data. A ratio is the
fastest PyTorch setting's median time over ours. A net that misses its target has its launches listed.
"""

import argparse
import dataclasses
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from architectures import Cuda

from .machine import allowed_cores
from .nets.contest import disagreement, staged
from .nets.contestants import OURS, ours
from .nets.contestants.base import Contestant, NotApplicable
from .nets.job import Job
from .nets.workloads import WORKLOADS, Workload
from .output import figure, print_table, status, write_json
from .timing import Repeatable, seconds_of

TARGETS = dict.fromkeys(WORKLOADS, 1) | dict.fromkeys(["higgs-mlp", "bn-mlp", "tmva-cnn", "tmva-lstm"], 2)
_UNBRANCHED = "ours unbranched"
_SET_BYTES, _MOST_BATCHES = 1 << 25, 256


class Unbranched(Cuda):
    branched_graphs = False


@dataclass
class Race:
    seconds: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    profile: list[tuple[str, float]] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float | None:
        peers = [seconds for name, seconds in self.seconds.items() if not name.startswith(OURS)]
        return min(peers) / self.seconds[OURS] if peers and OURS in self.seconds else None


def _entrants(job: Job, peer_device: str) -> dict[str, Callable[[], Contestant]]:
    entrants: dict[str, Callable[[], Contestant]] = {
        OURS: partial(ours.Runner, job, Cuda),
        _UNBRANCHED: partial(ours.Runner, job, Unbranched),
    }
    if find_spec("torch"):
        from .gpu_pytorch import Runner

        # Captures come last, since one that fails may spoil whatever follows it.
        for mode in ("eager", "graph"):
            for layout in ("", " channels-last"):
                entrants[mode + layout] = partial(Runner, job, mode == "graph", bool(layout), peer_device)
    return entrants


def _seconds_per_epoch(train: Repeatable, duration: float, rounds: int) -> float:
    """From the difference between a long call and a short one."""
    train(1)
    extra = math.ceil(duration / rounds / seconds_of(train))
    return statistics.median(
        (seconds_of(train, 1 + extra) - seconds_of(train)) / extra for _ in range(rounds)
    )


def race(workload: Workload, duration: float, rounds: int = 3, peer_device: str = "cuda") -> Race:
    outcome, expected = Race(), None
    with staged(workload, allowed_cores()) as job:
        batches = min(_SET_BYTES // job.events(1).nbytes, _MOST_BATCHES)
        job = dataclasses.replace(job, training_batches=batches)
        for name, enter in _entrants(job, peer_device).items():
            try:
                runner = enter()
                outputs = runner.outputs()
                if name == OURS:
                    expected, outcome.profile = outputs, runner.net.profile(job.batch)
                elif expected and (problem := disagreement(expected, outputs, job.dtype)):
                    raise ValueError(problem)
                outcome.seconds[name] = _seconds_per_epoch(runner.trainer(), duration, rounds) / batches
                outcome.versions.append(runner.version)
            except NotApplicable:
                continue
            except Exception as error:  # the others' times are still worth having
                outcome.failures[name] = f"{type(error).__name__}: {error}"[:500]
    return outcome


def report(races: dict[str, Race]) -> None:
    names = list(dict.fromkeys(name for outcome in races.values() for name in outcome.seconds))
    print(*sorted({version for outcome in races.values() for version in outcome.versions}), sep="; ")
    print("Microseconds to train on one batch\n")
    rows = []
    for net, outcome in races.items():
        times = [figure(outcome.seconds[name] * 1e6) if name in outcome.seconds else "" for name in names]
        rows.append([net, *times, figure(outcome.ratio), str(TARGETS[net])])
    print_table(["net", *names, "ratio", "target"], rows)
    for net, outcome in races.items():
        for name, failure in outcome.failures.items():
            print(f"{net}: {name} FAILED with {failure}")
        if outcome.ratio and outcome.ratio < TARGETS[net]:
            slowest = sorted(outcome.profile, key=lambda launch: -launch[1])[:5]
            launches = "; ".join(f"{name} {figure(seconds * 1e6)}" for name, seconds in slowest)
            print(f"{net} misses its target. Its slowest launches: {launches}")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_speed", description=__doc__)
    parser.add_argument("nets", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--duration", type=float, default=0.6, help="seconds for each contestant and net")
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args(arguments)
    if unknown := set(options.nets) - set(WORKLOADS):
        parser.error(f"no net is called {unknown.pop()}")
    if not find_spec("torch"):
        status("PyTorch is not installed, so there will be no ratios")
    races = {}
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # a fresh process for each net
        for net in options.nets or WORKLOADS:
            races[net] = pool.submit(race, WORKLOADS[net], options.duration).result()
            status(f"{net}: ratio {figure(races[net].ratio) or 'unknown'}")
            if options.json:
                write_json(
                    options.json, nets={name: dataclasses.asdict(done) for name, done in races.items()}
                )
    report(races)
    return int(any(outcome.failures for outcome in races.values()))


if __name__ == "__main__":
    sys.exit(main())
