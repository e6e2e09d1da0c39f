"""Time whole nets through fit and predict, beside PyTorch, JAX, ONNX Runtime and TMVA.

Each contestant has its own process, and rounds alternate. A ratio is the fastest peer's median time over
ours. The share of peak counts the direct algorithm's arithmetic, so a fast route can pass 100%. Peak memory
is the whole process's, and includes compiling if the cache was cold.
"""

import argparse
import shutil
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..machine import allowed_cores, processor
from ..output import figure, status, write_json
from .contest import Contest
from .contestants import ENTRIES, OURS
from .job import TASKS
from .random_nets import random_net
from .report import Report
from .workloads import WORKLOADS, Workload


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.nets", description=__doc__)
    add = parser.add_argument
    add(
        "nets",
        nargs="*",
        help=f"any of {', '.join(WORKLOADS)} (default: all), or random-N to rerun a random net",
    )
    add("--random", type=int, default=0, metavar="COUNT", help="time random nets, and list the worst ratios")
    add("--seed", type=int, default=0, help="of the random nets")
    add(
        "--contestants",
        nargs="+",
        metavar="NAME",
        help=f"any of {', '.join(ENTRIES)}, or the start of a name. Default: all, but for random nets "
        "not torch-compiled or TMVA, which are slow to start",
    )
    add("--tasks", nargs="+", choices=TASKS, help="default: all, or train and predict for random nets")
    add("--duration", type=float, default=1.0, help="seconds of timing for each contestant, net and task")
    add("--rounds", type=int, default=5)
    add("--threads", type=int, default=allowed_cores())
    add("--architecture", default="cpu", help="ours; the peers always use the processor")
    add("--root-python", default=sys.executable, metavar="PATH", help="a Python that has ROOT and NumPy")
    add("--json", type=Path, metavar="FILE")
    add("--chart", type=Path, metavar="FILE", help="such as speed.svg or speed.png")
    return parser


def _workload(name: str, seed: int) -> Workload:
    if (number := name.removeprefix("random-")).isdecimal():
        return random_net(seed, int(number))
    if name not in WORKLOADS:
        raise ValueError(f"no net is called {name}; choose from {', '.join(WORKLOADS)}, or random-N")
    return WORKLOADS[name]


def _contestants(prefixes: Sequence[str] | None, random: bool) -> list[str]:
    if prefixes is None:
        return [name for name, entry in ENTRIES.items() if not (random and entry.slow_to_start)]
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in ENTRIES):
            raise ValueError(f"no contestant is called {prefix}; choose from {', '.join(ENTRIES)}")
    return [name for name in ENTRIES if name.startswith(tuple(prefixes))]


def _contest(options: argparse.Namespace, random: bool) -> Contest:
    if min(options.duration, options.rounds, options.threads) <= 0:
        raise ValueError("the duration, rounds and threads must be positive")
    if not (root_python := shutil.which(options.root_python)):
        raise ValueError(f"{options.root_python} is not a program")
    return Contest(
        _contestants(options.contestants, random),
        [task for task in TASKS if task in (options.tasks or (("train", "predict") if random else TASKS))],
        *(options.threads, options.duration, options.rounds, options.architecture),
        root_python=str(Path(root_python).absolute()),
        fresh=not random,
    )


def _peaks(contest: Contest, workloads: Sequence[Workload]) -> dict[str, float]:
    if OURS not in contest.contestants or contest.architecture.lower() != "cpu":
        return {}
    from architectures.cpu.peak import flops_per_second

    return {dtype: flops_per_second(dtype, contest.threads) for dtype in sorted({w.dtype for w in workloads})}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    names = [*options.nets, *(f"random-{number}" for number in range(options.random))] or list(WORKLOADS)
    random = not set(names) & set(WORKLOADS)
    try:
        workloads, contest = [_workload(name, options.seed) for name in names], _contest(options, random)
    except ValueError as error:
        parser.error(str(error))

    peaks, outcomes = _peaks(contest, workloads), []
    with closing(contest):
        try:
            for workload in workloads:
                outcomes.append(contest.run(workload))
        except KeyboardInterrupt:
            status("interrupted; reporting the nets that are done")

    machine = f"{processor()}, threads: {contest.threads}"
    versions = "; ".join(dict.fromkeys(contest.versions.values()))
    print(machine, *(f"{dtype} peak {figure(peak / 1e9)} GFLOP/s" for dtype, peak in peaks.items()), sep="; ")
    print(versions, end="\n\n")
    report = Report(outcomes, peaks)
    report.print(worst=random)
    if options.json:
        settings = {"threads": contest.threads, "versions": contest.versions, "peak_flops": peaks}
        write_json(options.json, **settings, **report.record())
    if options.chart:
        report.draw(options.chart, machine)
    return int(len(outcomes) < len(workloads) or any(OURS in outcome.failed for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
