"""Training on files of ten times a memory cap, beside training in memory; and the memory of scoring.

    python -m benchmarks.streaming [--cap 400M] [--format root] [--folder DIR]

The files hold one class each. Each job runs in its own process, whose whole peak resident memory, Python and
the libraries included, is held against the cap. The folder needs free space of about 21 times the cap.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import dnn
from dnn.data.dataset import parse_memory
from dnn.data.writers import write_table

from .machine import peak_memory
from .output import figure, percent, print_table, status

FEATURES, FILES, CHUNK, SCORED_ROWS = 28, 20, 100_000, 10_000_000
MEGABYTE = 1 << 20


def write_events(path: Path, label: int, events: int, seed: int) -> None:
    rng = np.random.default_rng(seed)

    def chunk(rows: int) -> dict[str, np.ndarray]:
        x = rng.standard_normal((FEATURES, rows), np.float32) * (1 + 0.1 * label) + np.float32(0.2 * label)
        return {f"x{index}": values for index, values in enumerate(x)}

    write_table(path, (chunk(min(CHUNK, events - first)) for first in range(0, events, CHUNK)))


def train(folder: Path, suffix: str, memory: int, epochs: int) -> dict[str, Any]:
    started = time.perf_counter()
    trained = dnn.train(
        signal=f"{folder}/1-*.{suffix}",
        background=f"{folder}/0-*.{suffix}",
        output=folder / "model.safetensors",
        force=True,
        epochs=epochs,
        memory=memory,
        progress=False,
    )
    return {
        "whole": time.perf_counter() - started,
        "fit": trained.seconds,
        "auc": trained.metrics["auc"],
        "peak": peak_memory(),
    }


def score(folder: Path, file: Path) -> dict[str, Any]:
    started = time.perf_counter()
    dnn.predict(folder / "model.safetensors", file, folder / f"scores{file.suffix}", keep="x0")
    return {"whole": time.perf_counter() - started, "peak": peak_memory()}


def alone(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def compare_training(folder: Path, suffix: str, cap: int, epochs: int) -> bool:
    for index in range(FILES):  # a small set first, which fills the compile cache
        write_events(folder / f"{index % 2}-{index}.{suffix}", index % 2, 30_000, index)
    alone(train, folder, suffix, cap // 4, 1)
    events = -(-10 * cap // (4 * FEATURES * FILES))
    status(f"writing {FILES * events:,} events of {FEATURES} float32 values, {10 * cap // MEGABYTE:,} MB")
    for index in range(FILES):
        write_events(folder / f"{index % 2}-{index}.{suffix}", index % 2, events, index)
    runs = {"streamed": alone(train, folder, suffix, cap // 4, epochs)}
    runs["in memory"] = alone(train, folder, suffix, 100 * cap, epochs)
    print_table(
        ["Training", "Peak MB", "Fit s", "Whole job s", "Speed of fit", "Speed of job", "Test AUC"],
        [
            [
                name,
                figure(run["peak"] / MEGABYTE),
                *(figure(run[part]) for part in ("fit", "whole")),
                *(percent(runs["in memory"][part] / run[part]) for part in ("fit", "whole")),
                f"{run['auc']:.4f}",
            ]
            for name, run in runs.items()
        ],
    )
    return runs["streamed"]["peak"] <= cap


def measure_scoring(folder: Path, rows: int) -> None:
    table = []
    for suffix in ("root", "parquet"):
        write_events(file := folder / f"new.{suffix}", 0, rows, 0)
        run = alone(score, folder, file)
        table.append([f"{rows:,} rows of {suffix}", figure(run["peak"] / MEGABYTE), figure(run["whole"])])
        file.unlink()
    print_table(["Scoring", "Peak MB", "Seconds"], table)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cap", type=parse_memory, default="400M", help="of which events get a quarter")
    parser.add_argument("--format", choices=["root", "parquet", "csv"], default="root")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--scored-rows", type=int, default=SCORED_ROWS)
    parser.add_argument("--folder", help="where the files go for the length of the run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        within = compare_training(Path(folder), options.format, options.cap, options.epochs)
        measure_scoring(Path(folder), options.scored_rows)
    if not within:
        sys.exit(f"streamed training went over the cap of {options.cap // MEGABYTE} MB")


if __name__ == "__main__":
    main()
