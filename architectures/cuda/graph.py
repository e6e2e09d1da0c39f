"""Capturing calls in a CUDA graph, in which those that touch different memory may run side by side."""

import gc
from collections.abc import Sequence
from typing import Any

import numpy as np

from .device import Device
from .plan import Call, span


def conflicts(calls: Sequence[Call]) -> list[list[int]]:
    """For each call, the earlier ones that use its memory where either writes; the latest first."""
    uses = [(index, *span(use.array), use.writes) for index, call in enumerate(calls) for use in call.uses]
    owners, starts, ends, writes = np.array(uses, np.uint64).reshape(-1, 4).T
    found: list[set[int]] = [set() for _ in calls]
    for index, start, end, written in uses:
        clash = (owners < index) & (starts < end) & (ends > start) & (written | (writes == 1))
        found[index].update(owners[clash].tolist())
    return [sorted(earlier, reverse=True) for earlier in found]


def schedule(calls: Sequence[Call]) -> list[tuple[int, list[int]]]:
    """For each call, a lane and the calls in other lanes to wait for. A lane adds no order of its own."""
    tails: list[int] = []
    ancestors: list[int] = []  # as sets of bits
    placed = []
    for index, earlier in enumerate(conflicts(calls)):
        parents, known = [], 0
        for other in earlier:
            if not known >> other & 1:
                parents.append(other)
                known |= ancestors[other] | 1 << other
        ancestors.append(known)
        if followed := [tail for tail in tails if known >> tail & 1]:
            lane = tails.index(max(followed))
            placed.append((lane, [parent for parent in parents if parent != tails[lane]]))
            tails[lane] = index
        else:
            placed.append((len(tails), parents))
            tails.append(index)
    return placed


def capture(device: Device, calls: Sequence[Call], branched: bool) -> Any:
    """A graph of the calls. Their kernels are loaded and their memory allocated, so capture only launches."""
    places = schedule(calls) if branched else [(0, []) for _ in calls]
    collecting = gc.isenabled()
    gc.disable()  # freeing an old array or graph may wait for the device, which a capture must not
    try:
        return device.with_room(lambda: _record(device.cupy, calls, places))
    finally:
        if collecting:
            gc.enable()


def _record(cupy: Any, calls: Sequence[Call], places: Sequence[tuple[int, list[int]]]) -> Any:
    lanes = [cupy.cuda.Stream(non_blocking=True) for _ in range(1 + max(lane for lane, _ in places))]
    begun, *done = (cupy.cuda.Event(disable_timing=True) for _ in range(1 + len(calls)))
    origin, tails = lanes[0], {}
    origin.begin_capture()
    try:
        begun.record(origin)
        for index, (call, (lane, parents)) in enumerate(zip(calls, places, strict=True)):
            if lane and lane not in tails:
                lanes[lane].wait_event(begun)  # which brings the stream into the capture
            for parent in parents:
                lanes[lane].wait_event(done[parent])
            call.start(lanes[lane])
            done[index].record(lanes[lane])
            tails[lane] = done[index]
    finally:
        for lane, tail in tails.items():
            if lane:
                origin.wait_event(tail)
        graph = origin.end_capture()
    return graph
