"""How Cpu uses the machine: threads, shared cores, idleness, start-up and memory."""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from .machine import allowed_cores, peak_memory, processor
from .nets.contest import staged
from .nets.contestants.ours import Runner
from .nets.job import Job
from .nets.worker import Worker
from .nets.workloads import WORKLOADS, Workload
from .output import figure, print_table, status, write_json

Row = dict[str, Any]
ROUNDS = 3
_FIRST_BATCH = """
import time
import numpy as np
from dnn import *
net = DeepNet("cpu", {shape}, {layers}, loss="binary_cross_entropy")
x, y = np.ones(({batch}, *{shape}), "float32"), np.arange({batch}) % 2
net.fit(x, y, epochs=1, batch_size={batch}, progress=False)
print(time.time())
"""


@contextmanager
def _trainers(job: Job, thread_counts: Sequence[int]) -> Iterator[list[Worker]]:
    """Warm processes, each of which may use every core."""
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(allowed_cores()))) for _ in thread_counts]
        for worker, threads in zip(workers, thread_counts, strict=True):
            worker.ask("load", library="ours", options={}, job=asdict(replace(job, threads=threads)))
            worker.ask("prepare", task="train")
        yield workers


def threads(workload: Workload, duration: float) -> Row:
    """Training's speed-up over one thread. Beyond the cores, it should keep 2/3 of its best."""
    cores = allowed_cores()
    counts = sorted({*(2**power for power in range(cores.bit_length())), cores, cores + 1, 4 * cores})
    with staged(workload, cores) as job, _trainers(job, counts) as workers:
        rounds = [
            [worker.ask("time", duration=duration / ROUNDS) for worker in workers] for _ in range(ROUNDS)
        ]
    alone, *shared = np.median(rounds, axis=0).tolist()
    speed_ups = {
        f"{count} threads": alone / seconds for count, seconds in zip(counts[1:], shared, strict=True)
    }
    return {"ms on 1 thread": alone * 1e3, **speed_ups}


def sharing(workload: Workload, duration: float) -> Row:
    """Two trainings on the same cores. The fair share is twice the time of one alone."""
    cores, alone, together = allowed_cores(), [], []
    with staged(workload, cores) as job, _trainers(job, [cores, cores]) as workers:
        for _ in range(ROUNDS):
            alone.append(workers[0].ask("time", duration=duration / ROUNDS))
            # The first pass learns the slower pace, so that the second runs side by side throughout.
            for _ in range(2):
                for worker in workers:
                    worker.send("time", duration=duration / ROUNDS)
                slower = max(worker.receive() for worker in workers)
            together.append(slower)
    one, two = statistics.median(alone), statistics.median(together)
    return {"ms alone": one * 1e3, "ms side by side": two * 1e3, "over the fair share": two / (2 * one)}


def _in_new_process(function: Callable[..., float], *arguments: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _idle_share(job: Job, duration: float) -> float:
    runner = Runner(job)
    runner.trainer()(1)
    before = time.process_time()
    time.sleep(duration)
    return (time.process_time() - before) / duration


def idle(workload: Workload, duration: float) -> Row:
    """Processor time that the process uses while it sleeps, straight after training."""
    with staged(workload, allowed_cores()) as job:
        return {"% of a core": 100 * _in_new_process(_idle_share, job, duration)}


def startup(workload: Workload, duration: float) -> Row:
    """Seconds from the process's start to its first trained batch, with an empty and then a warm cache."""
    script = _FIRST_BATCH.format(
        shape=workload.input_shape, layers=list(workload.layers), batch=workload.batch
    )
    row: Row = {}
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            files, start = set(Path(cache).rglob("*")), time.time()
            run = subprocess.run(
                [sys.executable, "-c", script],
                env={**os.environ, "ARCHNET_CACHE": cache},
                capture_output=True,
                text=True,
                check=True,
            )
            row[f"{state} s"] = float(run.stdout.split()[-1]) - start
            row[f"{state}: says it compiles"] = "yes" if "compiling" in run.stderr.lower() else "no"
            row[f"{state}: new cache files"] = str(len(set(Path(cache).rglob("*")) - files))
    return row


def _working_memory(job: Job, batches: int) -> float:
    net, x = Runner(job).net, job.events(batches)
    net.predict(x[:1])
    before = peak_memory() or 0
    scores = net.predict(x)
    return max((peak_memory() or 0) - before - scores.nbytes, 0)


def memory(workload: Workload, duration: float) -> Row:
    """MB by which predict raises the peak, beyond its input and output, as the events multiply."""
    with staged(workload, allowed_cores()) as job:
        _in_new_process(_working_memory, job, job.predicted_batches)  # fills the compile cache
        row: Row = {"events": str(job.predicted_batches * job.batch)}
        for times in (1, 4, 16):
            row[f"x{times}"] = _in_new_process(_working_memory, job, times * job.predicted_batches) / 1e6
    return row


# Each study, with the nets that it runs on by default.
STUDIES: dict[Callable[[Workload, float], Row], Sequence[str]] = {
    threads: list(WORKLOADS),
    sharing: ["higgs-mlp", "tmva-cnn", "fashion-cnn"],
    idle: ["higgs-mlp", "fashion-cnn"],
    startup: ["higgs-mlp", "tmva-cnn", "fashion-cnn", "mobile"],
    memory: ["higgs-mlp", "fashion-cnn"],
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument(
        "--studies", nargs="+", choices=[study.__name__ for study in STUDIES], help="default: all"
    )
    parser.add_argument("--nets", nargs="+", choices=WORKLOADS, help="default: a few for each study")
    parser.add_argument("--duration", type=float, default=1.0, help="seconds for each measurement")
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args(arguments)

    print(f"{processor()}, {allowed_cores()} cores\n")
    results: dict[str, list[Row]] = {}
    for study, nets in STUDIES.items():
        if options.studies and study.__name__ not in options.studies:
            continue
        rows = results[study.__name__] = []
        for net in options.nets or nets:
            status(f"{net}: {study.__name__}")
            rows.append({"net": net, **study(WORKLOADS[net], options.duration)})
        print(study.__doc__, end="\n\n")
        cells = ([cell if isinstance(cell, str) else figure(cell) for cell in row.values()] for row in rows)
        print_table(list(rows[0]), cells)
    if options.json:
        write_json(options.json, **results)


if __name__ == "__main__":
    main()
