"""Pooling. Each position written has a list of the positions it reads: `lists[bounds[p]:bounds[p + 1]]`.

A `length` other than 0 says that all lists have that length, so their loop is unrolled.
"""

from collections.abc import Iterable, Iterator

from ..native.emitter import Emitter
from ..native.routine import Int, Int32s, Ints, Reals, emitted
from ..native.values import INT32, INT64, Lanes, Pointer, Value, fma, where


def _positions(
    e: Emitter, length: int, bounds: Pointer, samples: Value, targets: Value, sources: Value, c: Value
) -> Iterator[tuple[Value, Lanes, Lanes, Value, Value]]:
    """(position, its channels, the same channels at the first source position, the list's bounds)"""
    for sample in e.range(samples):
        for p in e.range(targets):
            start, stop = (p * length, (p + 1) * length) if length else (bounds[p], bounds[p + 1])
            for at in e.vectors(c):
                yield p, at + (sample * targets + p) * c, at + sample * sources * c, start, stop


def _entries(
    e: Emitter, length: int, lists: Pointer, start: Value, stop: Value, skip: int = 0
) -> Iterable[Value]:
    indices = (start + i for i in range(skip, length)) if length else e.range(stop, start + skip)
    return (lists[index].to(INT64) for index in indices)


@emitted
def maximum(
    e: Emitter,
    length: int,
    keeps_winners: bool,
    *,
    y: Reals,
    winners: Int32s,
    x: Reals,
    bounds: Ints,
    lists: Int32s,
    samples: Int,
    targets: Int,
    sources: Int,
    c: Int,
) -> None:
    for _, target, source, start, stop in _positions(e, length, bounds, samples, targets, sources, c):
        best, winner = (
            e.variable(x[source + lists[start].to(INT64) * c]),
            e.variable(e.vector(lists[start], INT32)),
        )
        for position in _entries(e, length, lists, start, stop, skip=1):
            value = x[source + position * c]
            wins = (value > best.value) | value.differs(value)
            best.value, winner.value = (
                where(wins, value, best.value),
                where(wins, position.to(INT32), winner.value),
            )
        y[target] = best.value
        if keeps_winners:
            winners[target] = winner.value


@emitted
def maximum_gradient(
    e: Emitter,
    length: int,
    gated: bool,
    *,
    dx: Reals,
    dy: Reals,
    winners: Int32s,
    pooled: Reals,
    bounds: Ints,
    lists: Int32s,
    samples: Int,
    targets: Int,
    sources: Int,
    c: Int,
) -> None:
    """If `gated`, only a positive maximum passes its gradient, as behind a ReLU."""
    for p, target, source, start, stop in _positions(e, length, bounds, samples, targets, sources, c):
        total = e.variable(e.vector(-0.0 if length else 0))
        for position in _entries(e, length, lists, start, stop):
            at = source + position * c
            won = winners[at].equals(p.to(INT32))
            total.value += where(won & (pooled[at] > 0) if gated else won, dy[at], 0)
        dx[target] = total.value


@emitted
def average(
    e: Emitter,
    length: int,
    backward: bool,
    *,
    y: Reals,
    x: Reals,
    shares: Reals,
    bounds: Ints,
    lists: Int32s,
    samples: Int,
    targets: Int,
    sources: Int,
    c: Int,
) -> None:
    """`shares` has one over each window's count. Backward, the windows are the positions read."""
    for p, target, source, start, stop in _positions(e, length, bounds, samples, targets, sources, c):
        total = e.variable(e.vector(0))
        for position in _entries(e, length, lists, start, stop):
            value = x[source + position * c]
            total.value = fma(value, shares[position], total.value) if backward else total.value + value
        y[target] = total.value if backward else total.value * shares[p]
