"""Plain loops over index tables and counters, compiled by Numba."""

from ..native.routine import Doubles, Int, Ints, Reals, jitted


@jitted
def im2col(columns: Reals, x: Reals, table: Ints, samples: Int, entries: Int, positions: Int, c: Int) -> None:
    for sample in range(samples):
        for entry in range(entries):
            position, target = table[entry], (sample * entries + entry) * c
            if 0 <= position < positions:
                source = (sample * positions + position) * c
                for channel in range(c):
                    columns[target + channel] = x[source + channel]
            else:
                for channel in range(c):
                    columns[target + channel] = 0


@jitted
def col2im(x: Reals, columns: Reals, table: Ints, samples: Int, entries: Int, positions: Int, c: Int) -> None:
    for sample in range(samples):
        for index in range(positions * c):
            x[sample * positions * c + index] = 0
        for entry in range(entries):
            if 0 <= table[entry] < positions:
                source, target = (sample * entries + entry) * c, (sample * positions + table[entry]) * c
                for channel in range(c):
                    x[target + channel] += columns[source + channel]


@jitted
def pick_runs(y: Reals, x: Reals, starts: Ints, samples: Int, runs: Int, length: Int) -> None:
    for sample in range(samples):
        for run in range(runs):
            source, target = sample * runs * length + starts[run], (sample * runs + run) * length
            for index in range(length):
                y[target + index] = x[source + index]


@jitted
def mark_steps(mask: Reals, x: Reals, value: Reals, steps: Int, features: Int) -> None:
    for step in range(steps):
        differing = 0
        for feature in range(features):
            differing += x[step * features + feature] != value[0]
        mask[step] = differing > 0


@jitted
def advance(counter: Ints, by: Int) -> None:
    counter[0] += by


@jitted
def add_up(total: Doubles, partials: Doubles, slabs: Int, pitch: Int, keep: Int) -> None:
    added = 0.0
    for slab in range(slabs):
        added += partials[slab * pitch]
    total[0] = total[0] + added if keep else added
