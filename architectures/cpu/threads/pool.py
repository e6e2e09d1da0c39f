"""The one pool of worker threads. They wait in native code for a moment after a run, and then sleep."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable

import numpy as np

from ..native.routine import Routine
from ..plan.memory import aligned_zeros
from ..routines import replay


def callable_of(routine: Routine) -> Callable[[object], None]:
    """The routine as a function of its argument block. It releases the GIL."""
    return ctypes.CFUNCTYPE(None)(routine.address(np.dtype("float32")))


class _Pool:
    def __init__(self) -> None:
        self.state = aligned_zeros(replay.POOL_SIZE, np.int64)
        self.address: int = self.state.ctypes.data
        self.forget_workers()

    def forget_workers(self) -> None:
        self.state[:] = 0
        self._alarms: list[threading.Lock] = []
        self._growing = threading.Lock()

    def wake(self, workers: int) -> None:
        """Have some workers look for a run. One that is still awake looks once more before it sleeps."""
        if len(self._alarms) < workers:
            self._grow(workers)
        for alarm in self._alarms[:workers]:
            if alarm.locked():
                try:  # noqa: SIM105 (this is the hot path)
                    alarm.release()
                except RuntimeError:  # another caller was first
                    pass

    def _grow(self, workers: int) -> None:
        serve = callable_of(replay.serve)
        # Where no more threads can be started, those that there are do all the tasks.
        with self._growing, contextlib.suppress(RuntimeError):
            while len(self._alarms) < workers:
                alarm, number = threading.Lock(), len(self._alarms) + 1
                self._alarms.append(alarm)  # first, so that Ctrl-C cannot leave two threads with one number
                arguments = (serve, alarm, number)
                threading.Thread(
                    target=self._serve, args=arguments, name=f"archnet-{number}", daemon=True
                ).start()

    def _serve(self, serve: Callable[[object], None], alarm: threading.Lock, number: int) -> None:
        arguments = (ctypes.c_int64 * 2)(self.address, number)
        while alarm.acquire():
            serve(arguments)


POOL = _Pool()
os.register_at_fork(after_in_child=POOL.forget_workers)
