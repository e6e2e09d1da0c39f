"""Convolution of any rank, straight from its definition."""

from collections.abc import Iterator

from ..interface import Activation, Array, Window
from .activations import activate
from .arithmetic import dot, transpose
from .storage import Matrix, flat_or, rows_of, samples_of, store, zeros
from .windows import positions_read


def _connections(window: Window) -> Iterator[tuple[int, int, int]]:
    """(output, tap, input position) for every tap that misses the padding."""
    for o, positions in enumerate(positions_read(window)):
        for t, p in enumerate(positions):
            if p >= 0:
                yield o, t, p


def _taps(w: Array) -> list[Matrix]:
    """Weights, indexed [tap][channel within the group][filter]."""
    return w.reshape(-1, *w.shape[-2:]).tolist()


def _group(index: int, of: int, within: int, groups: int) -> slice:
    """The part of `within` items that is in the same group as item `index` of `of` items."""
    group, size = index // (of // groups), within // groups
    return slice(group * size, (group + 1) * size)


def Im2colIndices(table: Array, window: Window) -> None:
    store(table, positions_read(window))


def Im2colFast(columns: Array, x: Array, table: Array) -> None:
    entries, padding = table.tolist(), [0.0] * x.shape[-1]
    store(
        columns,
        [
            image[p] if 0 <= p < len(image) else padding
            for image in samples_of(x)
            for row in entries
            for p in row
        ],
    )


def Col2im(x: Array, columns: Array, table: Array) -> None:
    entries, channels = [p for row in table.tolist() for p in row], x.shape[-1]
    images = []
    for patches in samples_of(columns):
        image = zeros(x[0].size // channels, channels)
        for p, values in zip(entries, patches, strict=True):
            if 0 <= p < len(image):
                for c in range(channels):
                    image[p][c] += values[c]
        images.append(image)
    store(x, images)


def RotateWeights(rotated: Array, w: Array, groups: int) -> None:
    e, d = rotated.shape[-2], w.shape[-2]
    store(
        rotated,
        [
            tap[i][g * e + j]
            for tap in reversed(_taps(w))
            for j in range(e)
            for g in range(groups)
            for i in range(d)
        ],
    )


def ConvLayerForward(
    y: Array, x: Array, w: Array, bias: Array | None, window: Window, then: Activation
) -> None:
    channels, filters = x.shape[-1], y.shape[-1]
    reads = [_group(j, filters, channels, window.groups) for j in range(filters)]
    weights = [transpose(tap) for tap in _taps(w)]
    connections = list(_connections(window))
    results = []
    for image in samples_of(x):
        sums = [flat_or(bias, 0.0, filters) for _ in range(window.outputs)]
        for o, t, p in connections:
            for j in range(filters):
                sums[o][j] += dot(image[p][reads[j]], weights[t][j])
        results.append([activate(then, value) for row in sums for value in row])
    store(y, results)


def CalculateConvActivationGradients(dx: Array, dy: Array, w: Array, window: Window) -> None:
    channels, filters, depth = dx.shape[-1], dy.shape[-1], w.shape[-2]
    feeds = [_group(c, channels, filters, window.groups) for c in range(channels)]
    weights = [[tap[c % depth][feeds[c]] for c in range(channels)] for tap in _taps(w)]
    connections = list(_connections(window))
    results = []
    for upstream in samples_of(dy):
        sums = zeros(window.inputs, channels)
        for o, t, p in connections:
            for c in range(channels):
                sums[p][c] += dot(upstream[o][feeds[c]], weights[t][c])
        results.append(sums)
    store(dx, results)


def CalculateConvWeightGradients(dw: Array, dy: Array, x: Array, window: Window) -> None:
    channels, filters, depth = x.shape[-1], dy.shape[-1], dw.shape[-2]
    first = [_group(j, filters, channels, window.groups).start for j in range(filters)]
    inputs, upstream = rows_of(x), rows_of(dy)
    pairs: list[list[tuple[int, int]]] = [[] for _ in range(window.taps)]  # the rows that each tap joins
    for o, t, p in _connections(window):
        pairs[t] += [(n * window.inputs + p, n * window.outputs + o) for n in range(len(x))]
    results = []
    for joined in pairs:
        by_channel = [[inputs[p][c] for p, _ in joined] for c in range(channels)]
        by_filter = [[upstream[o][j] for _, o in joined] for j in range(filters)]
        results.append(
            [dot(by_channel[first[j] + i], by_filter[j]) for i in range(depth) for j in range(filters)]
        )
    store(dw, results)
