"""Check Cuda on this machine's GPU, then time its training beside PyTorch.

The checks run side by side: the kernel table, whole nets, and compute-sanitizer over the table and every
route. The timing has the GPU to itself. The status is 1 unless every check ran and passed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from architectures import Cuda
from architectures.interface import ArchitectureUnavailable

from .nets.workloads import WORKLOADS
from .output import print_table, status

_REPOSITORY = Path(__file__).parents[1]
_STAGES = ("tests", "sanitizer", "speed")
_CHECK_SECONDS, _ALL_SECONDS = 220, 460  # the timing has whatever the checks leave

_TABLE = ["test_kernels.py", "cuda/test_routes.py", "cuda/test_programs.py"]
_TESTS = {
    "kernel table": _TABLE,
    "edge cases": [
        "test_edge_cases.py",
        "test_activations.py",
        "test_random_shapes.py",
        "cuda/test_large.py",
    ],
    "whole nets": ["cuda/test_nets.py"],
}
# Without CuPy's pool each array is an allocation of its own, whose edges the sanitizer can see.
_UNPOOLED = "import sys, cupy, pytest; cupy.cuda.set_allocator(None); sys.exit(pytest.main(sys.argv[1:]))"


def _selection(files: Sequence[str], keywords: str = "cuda and not shim") -> list[str]:
    paths = [f"tests/architectures/{file}" for file in files]
    options = ["-q", "-rfEs", "--tb=short", "--continue-on-collection-errors", "-p", "no:cacheprovider"]
    return [*options, "-k", keywords, *paths]


def checks(stages: Sequence[str], sanitizer: str) -> dict[str, list[str]]:
    """The command for each check."""
    commands = {}
    if "tests" in stages:
        commands |= {
            name: [sys.executable, "-m", "pytest", *_selection(files)] for name, files in _TESTS.items()
        }
    if "sanitizer" in stages:
        selection = _selection(_TABLE, "cuda and not shim and not out_of_memory")
        for tool in ("memcheck", "racecheck", "synccheck"):
            options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            commands[tool] = [sanitizer, *options, sys.executable, "-c", _UNPOOLED, *selection]
    return commands


def run(name: str, command: Sequence[str], folder: Path, seconds: float) -> list[str]:
    """A row of the summary. The output goes to a log, whose end is shown if the command fails."""
    log, start = folder / f"{name.replace(' ', '-')}.log", time.monotonic()
    if not shutil.which(command[0]):
        return [name, f"NOT RUN: {command[0]} was not found", "", ""]
    with log.open("w") as output:
        # `timeout` ends the command's children too, which would otherwise keep using the GPU.
        limited = ["timeout", "--kill-after=5", str(seconds), *command]
        code = subprocess.run(limited, cwd=_REPOSITORY, stdout=output, stderr=output).returncode
    verdict = {0: "passed", 124: "TIMED OUT"}.get(code, "FAILED")
    lines = log.read_text(errors="replace").splitlines() or [""]
    if code or name == "speed":
        print(f"## {name}\n", *lines[0 if name == "speed" else -40 :], "", sep="\n", flush=True)
    return [
        name,
        verdict,
        "" if name == "speed" else lines[-1].strip("= "),
        f"{time.monotonic() - start:.0f}",
    ]


def run_together(commands: Mapping[str, Sequence[str]], folder: Path, seconds: float) -> list[list[str]]:
    with ThreadPoolExecutor(len(commands) or 1) as pool:
        return list(pool.map(partial(run, folder=folder, seconds=seconds), commands, commands.values()))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--stages", nargs="+", choices=_STAGES, default=_STAGES)
    add("--nets", nargs="+", choices=WORKLOADS, default=[], metavar="NET", help="to time (default: all)")
    add(
        "--sanitizer", default="compute-sanitizer", metavar="PROGRAM", help="also looked for in CUDA's folder"
    )
    add("--output", type=Path, default=Path("build/gpu"), metavar="FOLDER", help="for logs and speed.json")
    options = parser.parse_args(arguments)
    try:
        Cuda.require()
    except ArchitectureUnavailable as error:
        parser.exit(1, f"{error}\n")
    folder = options.output.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which(options.sanitizer) or shutil.which(options.sanitizer, path=toolkit)

    deadline = time.monotonic() + _ALL_SECONDS
    status(f"{Cuda.describe()}; logs go to {folder}")
    rows = run_together(checks(options.stages, sanitizer or options.sanitizer), folder, _CHECK_SECONDS)
    if "speed" in options.stages:
        race = [
            sys.executable,
            "-m",
            "benchmarks.gpu_speed",
            *options.nets,
            "--json",
            str(folder / "speed.json"),
        ]
        rows.append(run("speed", race, folder, deadline - time.monotonic()))
    print_table(["check", "result", "last line", "seconds"], rows, labels=3)
    return int(any(row[1] != "passed" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
