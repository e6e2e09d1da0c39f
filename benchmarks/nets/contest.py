"""Running the contestants on one net, in alternating rounds."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from scipy.special import logit

import dnn

from ..output import status
from .contestants import ENTRIES, OURS
from .job import Job
from .worker import Withdrawn, Worker
from .workloads import Workload

_AGREEMENT = {"float32": 1e-3, "float64": 1e-9}  # of the logits' norm; fast routes may use 1e-4 in each layer


@dataclass
class Result:
    """One contestant at one task."""

    rounds: list[float] = field(default_factory=list)  # seconds
    best_batch: int | None = None
    peak_memory: int | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)


@dataclass
class Outcome:
    workload: Workload
    results: dict[str, dict[str, Result]] = field(default_factory=dict)  # by task, then contestant
    excused: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)


@contextmanager
def staged(workload: Workload, threads: int, onnx: bool = False) -> Iterator[Job]:
    """A job with temporary files. Biases and statistics are disturbed, to expose a wrong translation."""
    net = dnn.DeepNet(
        "reference",
        workload.input_shape,
        workload.layers,
        loss="binary_cross_entropy",
        dtype=workload.dtype,
        seed=0,
    )
    rng, weights = np.random.default_rng(0), net.get_weights()
    net.set_weights({name: w + rng.uniform(-0.1, 0.1, w.shape) for name, w in weights.items() if w.ndim == 1})
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "weights.npz"), **net.get_weights())
        for suffix in ["safetensors"] + ["onnx"] * onnx:
            net.save(Path(folder, f"model.{suffix}"))
        yield Job(
            *(folder, list(workload.input_shape), workload.batch, workload.dtype, workload.describe_layers()),
            training_batches=workload.batches(training=True),
            predicted_batches=workload.batches(training=False),
            step_flops=workload.flops(training=True),
            threads=threads,
        )


def disagreement(ours: Sequence[float], theirs: Sequence[float], dtype: str) -> str | None:
    """Compares logits, since an untrained net's scores are all near one half."""
    a, b = logit(np.clip([ours, theirs], 1e-3, 1 - 1e-3))
    error = np.linalg.norm(a - b) / max(np.linalg.norm(a), 0.01 * np.sqrt(len(a)))
    return None if error <= _AGREEMENT[dtype] else f"outputs differ by {error:.2g} of their norm"


@dataclass
class Contest:
    contestants: Sequence[str]
    tasks: Sequence[str]
    threads: int
    duration: float  # seconds for each contestant and task
    rounds: int
    architecture: str = "cpu"
    root_python: str = sys.executable
    fresh: bool = (
        True  # new processes for each net's training and prediction, so that peak memory means something
    )
    versions: dict[str, str] = field(default_factory=dict)
    _workers: dict[str, Worker] = field(default_factory=dict)

    def run(self, workload: Workload) -> Outcome:
        outcome = Outcome(workload)
        onnx = "onnxruntime" in self.contestants and set(self.tasks) != {"train"}
        with staged(workload, self.threads, onnx) as job:
            self._compare(job, outcome)
            # Training comes last, because it changes the weights.
            for task in sorted(self.tasks, key=lambda task: task == "train"):
                if OURS in outcome.failed:
                    break
                status(f"{workload.name}: {task}")
                if task == "train" and self.fresh:
                    self.close()
                self._time(job, task, outcome)
            if self.fresh:
                self.close()
        return outcome

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    @contextmanager
    def _attempt(self, name: str, outcome: Outcome) -> Iterator[None]:
        try:
            yield
        except Withdrawn as reason:
            (outcome.excused if reason.excused and name != OURS else outcome.failed)[name] = str(reason)
            if self.fresh or not reason.excused:
                self._workers.pop(name).close()

    def _load(self, job: Job, tasks: Sequence[str], outcome: Outcome) -> list[str]:
        """Those who can do one of the tasks. They start side by side, as this is not timed."""
        out = outcome.excused | outcome.failed
        names = [
            name for name in self.contestants if name not in out and set(tasks) & set(ENTRIES[name].tasks)
        ]
        for name in names:
            entry = ENTRIES[name]
            if name not in self._workers:
                python = self.root_python if entry.library == "tmva" else sys.executable
                self._workers[name] = Worker(self.threads, python)
            options = {"architecture": self.architecture} if name == OURS else entry.options
            self._workers[name].send("load", library=entry.library, options=options, job=asdict(job))
        loaded = []
        for name in names:
            with self._attempt(name, outcome):
                self.versions[name] = self._workers[name].receive()
                loaded.append(name)
        return loaded

    def _compare(self, job: Job, outcome: Outcome) -> None:
        """Nothing is timed if PyTorch disagrees with us. Any other peer that does is left out."""
        if OURS not in self.contestants or len(self.contestants) == 1:
            return
        outputs = {}
        for name in self._load(job, self.tasks, outcome):
            with self._attempt(name, outcome):
                outputs[name] = self._workers[name].ask("outputs")
        ours = outputs.pop(OURS, None)
        for name, theirs in outputs.items():
            if ours and theirs and (problem := disagreement(ours, theirs, job.dtype)):
                blamed = OURS if ENTRIES[name].library == "pytorch" else name
                outcome.failed[blamed] = f"{OURS} and {name}: {problem}"

    def _time(self, job: Job, task: str, outcome: Outcome) -> None:
        results: dict[str, Result] = {}
        for name in self._load(job, [task], outcome):
            with self._attempt(name, outcome):
                results[name] = Result(best_batch=self._workers[name].ask("prepare", task=task))
        spent = dict.fromkeys(results, 0.0)
        for turn in range(self.rounds):
            for name in list(results)[:: -1 if turn % 2 else 1]:
                if name in outcome.failed or _hopeless(results, name, spent[name] > self.duration):
                    continue
                with self._attempt(name, outcome):
                    start, result, worker = time.perf_counter(), results[name], self._workers[name]
                    result.rounds.append(worker.ask("time", duration=self.duration / self.rounds))
                    spent[name] += time.perf_counter() - start
                    if self.fresh and task in ("train", "predict"):
                        result.peak_memory = worker.ask("memory")
        outcome.results[task] = {
            name: result for name, result in results.items() if name not in outcome.failed
        }


def _hopeless(results: dict[str, Result], name: str, time_is_up: bool) -> bool:
    """A peer that has had its time, and takes twice as long as another, gets no more rounds."""
    if name == OURS or not time_is_up:
        return False
    fastest = min(result.seconds for other, result in results.items() if other != OURS and result.rounds)
    return min(results[name].rounds) > 2 * fastest
