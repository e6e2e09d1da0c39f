"""A contestant's own process, and the handle on it. They exchange one line of JSON each way."""

import importlib
import json
import os
import select
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

from ..machine import keep_to_cores, peak_memory

_REPOSITORY = Path(__file__).parents[2]
# Settings that would keep a library from choosing the best for this processor.
_UNSET = (
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)


class Withdrawn(Exception):
    """A contestant cannot go on. It is `excused` if it is not installed, or cannot express the net."""

    def __init__(self, reason: str, excused: bool = False) -> None:
        super().__init__(reason)
        self.excused = excused


class Worker:
    def __init__(self, threads: int, python: str = sys.executable, patience: float = 300) -> None:
        self._patience = patience
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, "-m", __name__, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=_REPOSITORY,
            env={name: value for name, value in os.environ.items() if name not in _UNSET},
            text=True,
        )

    def send(self, command: str, **arguments: Any) -> None:
        """Start one of `Session`'s methods."""
        print(json.dumps([command, arguments]), file=self._process.stdin, flush=True)

    def receive(self) -> Any:
        replies = self._process.stdout
        assert replies
        if not select.select([replies], [], [], self._patience)[0]:
            raise Withdrawn(f"no answer in {self._patience:g} s")
        if not (line := replies.readline()):
            self._log.seek(0)
            raise Withdrawn(f"ended with status {self._process.wait()}: {self._log.read()[-300:].strip()}")
        reply = json.loads(line)
        if "reason" in reply:
            raise Withdrawn(**reply)
        return reply["result"]

    def ask(self, command: str, **arguments: Any) -> Any:
        self.send(command, **arguments)
        return self.receive()

    def close(self) -> None:
        with self._process, self._log:
            self._process.kill()


class Session:
    """The commands that a worker serves."""

    def load(self, library: str, options: dict[str, Any], job: dict[str, Any]) -> str:
        from .job import Job

        self.runner = importlib.import_module(f"{__package__}.contestants.{library}").Runner(
            Job(**job), **options
        )
        return self.runner.version

    def outputs(self) -> list[float] | None:
        return self.runner.outputs()

    def prepare(self, task: str) -> int | None:
        self.timer = self.runner.timer(task)
        return self.runner.best_batch if task == "predict" else None

    def time(self, duration: float) -> float:
        return self.timer(duration)

    def memory(self) -> int | None:
        return peak_memory()


def _wait_until_quiet() -> None:
    """Threads spin for a while after their work, and would slow the next contestant."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def _serve(threads: int) -> None:
    keep_to_cores(threads)  # before NumPy, or anything else, starts a pool
    from .contestants.base import NotApplicable

    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the libraries print goes to the log
    session = Session()
    for line in sys.stdin:
        command, arguments = json.loads(line)
        try:
            reply = {"result": getattr(session, command)(**arguments)}
        except NotApplicable as error:
            reply = {"reason": str(error), "excused": True}
        except ModuleNotFoundError as error:
            reply = {"reason": f"{error.name} is not installed", "excused": True}
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            reply = {
                "reason": f"{type(error).__name__} at {place.filename}:{place.lineno}: {str(error)[:300]}"
            }
        _wait_until_quiet()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
