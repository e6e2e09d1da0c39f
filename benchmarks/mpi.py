"""Training on MPI ranks of one thread each, beside one such rank: mpiexec -n 2 python -m benchmarks.mpi"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

import dnn

from .nets.workloads import WORKLOADS, Workload
from .output import figure, print_table, write_json
from .timing import repeating, seconds_of

WORLD = MPI.COMM_WORLD


def _on_rank_0(timing: Callable[[], float]) -> float:
    """The others sleep meanwhile. A blocking call would keep their cores busy."""
    seconds = timing() if WORLD.rank == 0 else None
    waiting = WORLD.Ibarrier()
    while not waiting.Test():
        time.sleep(0.005)
    return WORLD.bcast(seconds)


def _steady_step(fit: Callable[..., Any], epochs: int, steps: int) -> float:
    """Seconds for one step, without the first epoch, which records the programs."""
    ends: list[float] = []
    fit(epochs=epochs + 1, callback=lambda net, history: ends.append(time.perf_counter()))
    return (ends[-1] - ends[0]) / epochs / steps


def measure(workload: Workload, rounds: int) -> dict[str, Any]:
    steps, random = workload.batches(training=True), np.random.default_rng(0)
    x = random.standard_normal((steps * workload.batch, *workload.input_shape), np.float32)
    net = dnn.DeepNet("cpu", workload.input_shape, workload.layers, "binary_cross_entropy", threads=1)
    fit = partial(net.fit, x, random.random(len(x)) < 0.5, batch_size=workload.batch, progress=False)
    gradient = np.zeros(net.parameter_count, np.float32)
    reduce = repeating(partial(WORLD.Allreduce, gradient, np.empty_like(gradient)))
    alone, together, reductions = [], [], []
    for _ in range(rounds):
        alone.append(_on_rank_0(partial(_steady_step, fit, 2, steps)))
        together.append(_steady_step(partial(fit, communicator=WORLD), 2, steps))
        reductions.append(seconds_of(reduce, 50) / 50)
    medians = map(statistics.median, (alone, together, reductions))
    seconds = dict(zip(("alone", "together", "all_reduce"), medians, strict=True))
    return {"net": workload.name, "batch": workload.batch, "gradient_bytes": gradient.nbytes, **seconds}


def useful_ranks(row: dict[str, Any], bandwidth: float, latency: float) -> int:
    """The largest power of two at which a step still computes for longer than it communicates."""
    exchanges = 1 + 2 * sum(isinstance(layer, dnn.BatchNorm) for layer in WORKLOADS[row["net"]].layers)

    def computes_longer(doublings: int) -> bool:
        waiting = 2 * row["gradient_bytes"] / bandwidth + exchanges * 2 * doublings * latency
        return row["alone"] / 2**doublings > waiting

    return 2 ** max(filter(computes_longer, range(row["batch"].bit_length())), default=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nets", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bandwidth", type=float, default=10, help="of the network, in GB/s")
    parser.add_argument("--latency", type=float, default=2, help="of the network, in microseconds")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    results = [measure(WORKLOADS[name], arguments.rounds) for name in arguments.nets]
    if WORLD.rank:
        return
    header = [
        "Net",
        "Batch",
        "Gradient, kB",
        "1 rank, ms",
        f"{WORLD.size} ranks, ms",
        "All-reduce, ms",
        "Gain",
        "Estimated useful ranks",
    ]
    rows = [
        [
            *(row["net"], str(row["batch"]), figure(row["gradient_bytes"] / 1e3)),
            *(figure(row[name] * 1e3) for name in ("alone", "together", "all_reduce")),
            figure(row["alone"] / row["together"], "x"),
            str(useful_ranks(row, arguments.bandwidth * 1e9, arguments.latency * 1e-6)),
        ]
        for row in results
    ]
    print_table(header, rows)
    if arguments.json:
        write_json(arguments.json, ranks=WORLD.size, results=results)


if __name__ == "__main__":
    main()
