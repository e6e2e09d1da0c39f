"""CUDA's streams, events and graphs at their most awkward.

Nothing runs until the host waits for it, and then in any order that the dependencies allow.
"""

import itertools
import random

from tests.architectures.cuda.shim.faults import require

chance = random.Random(0)


class Operation:
    def __init__(self, work, after, capture=None):
        self.work, self.after, self.capture = work, [each for each in after if each is not None], capture

    def complete(self):
        require(self.capture is None, "waiting for captured work")
        path = [self]
        while path:
            if path[-1].after:
                path.append(path[-1].after.pop(chance.randrange(len(path[-1].after))))
            elif work := (operation := path.pop()).work:
                operation.work = None
                work()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.timed, self.operation = not disable_timing, None

    def record(self, stream=None):
        self.operation = (stream or get_current_stream()).enqueue(lambda: None)

    def synchronize(self):
        if self.operation:
            self.operation.complete()


def get_elapsed_time(start_event, end_event):
    for event in (start_event, end_event):
        require(event.timed and event.operation and not event.operation.work, "timing an unfinished event")
    return 1.0


class Stream:
    """Every stream behaves as a non-blocking one."""

    by_pointer = {}  # noqa: RUF012
    _pointers = itertools.count()

    def __init__(self, non_blocking=False):
        self.ptr, self.waits = next(self._pointers), 0
        self.capture = None  # the operations of the graph being captured
        self._tail = self._tail_before_capture = None
        self.by_pointer[self.ptr] = self

    def __enter__(self):
        _current.append(self)
        return self

    def __exit__(self, *error):
        _current.pop()

    def enqueue(self, work, after=None):
        self._tail = Operation(work, [self._tail, after], self.capture)
        if self.capture is not None:
            self.capture.append(self._tail)
        return self._tail

    def record(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        require(event.operation, "waiting for an event that was never recorded")
        if self.capture is None and event.operation.capture is not None:
            self._join(event.operation.capture)
        require(self.capture is event.operation.capture, "a dependency crosses the edge of a capture")
        self.enqueue(lambda: None, event.operation)

    def synchronize(self):
        require(self.capture is None, "synchronising a stream during capture")
        self.waits += 1
        if self._tail:
            self._tail.complete()

    def begin_capture(self):
        require(self.ptr and self.capture is None, "this stream cannot begin a capture")
        self._join([])

    def _join(self, capture):
        self.capture, self._tail_before_capture, self._tail = capture, self._tail, None
        capturing.append(self)

    def end_capture(self):
        require(capturing[0] is self, "a capture ends on the stream that began it")
        operations, last = self.capture, self._tail
        while capturing:
            stream = capturing.pop()
            stream.capture, stream._tail = None, stream._tail_before_capture
        followed = {earlier for operation in operations for earlier in operation.after}
        require({*operations} - followed <= {last}, "a stream did not rejoin the capture")
        return Graph(operations)


class Graph:
    def __init__(self, operations):
        self._operations = operations

    def upload(self, stream=None):
        pass

    def launch(self, stream=None):
        require(not capturing, "launching a graph during capture")
        copies = {}
        for operation in self._operations:
            getattr(operation.work, "check_memory", lambda: None)()
            last = copies[operation] = Operation(operation.work, [copies[each] for each in operation.after])
        (stream or get_current_stream()).enqueue(last.complete)


capturing = []
_current = [Stream()]


def get_current_stream():
    return _current[-1]
