"""Recurrent cells, one sample and one step at a time.

A step maps the state h (and an LSTM's memory c) to the next. Going back, it maps their gradients to the
earlier ones, and says what reached the projected input p and the sums s = h @ w.T + bias.
"""

import math
from dataclasses import dataclass

from ..interface import Array, Cell
from .activations import relu, sigmoid
from .arithmetic import dot, transpose
from .storage import Matrix, Vector, flat_or, rounded, rows_of, store, zeros


def _blocks(values: Vector, units: int) -> Matrix:
    return [values[start : start + units] for start in range(0, len(values), units)]


def _add(a: Vector, b: Vector) -> Vector:
    return [x + y for x, y in zip(a, b, strict=True)]


def _times(*factors: Vector) -> Vector:
    return [math.prod(values) for values in zip(*factors, strict=True)]


def _rest(shares: Vector) -> Vector:
    return [1 - share for share in shares]


def _sigmoid(values: Vector) -> Vector:
    return [sigmoid(value) for value in values]


def _tanh(values: Vector) -> Vector:
    return [math.tanh(value) for value in values]


def _tanh_slope(outputs: Vector) -> Vector:
    return [1 - y * y for y in outputs]


def _apply(matrix: Matrix, vector: Vector) -> Vector:
    return [dot(row, vector) for row in matrix]


def _step(
    cell: Cell, w: Matrix, bias: Vector, projected: Vector, h: Vector, c: Vector
) -> tuple[Vector, Vector]:
    """The next state, and what the step saves."""
    u = len(h)
    s = _add(_apply(w, h), bias)
    sums = _blocks(_add(projected, s), u)
    if cell is Cell.TANH:
        return _tanh(sums[0]), []
    if cell is Cell.RELU:
        return [relu(value) for value in sums[0]], []
    if cell is Cell.LSTM:
        i, f, g, o = _sigmoid(sums[0]), _sigmoid(sums[1]), _tanh(sums[2]), _sigmoid(sums[3])
        c = _add(_times(f, c), _times(i, g))
        return _times(o, _tanh(c)), i + f + g + o + c
    r, z = _sigmoid(sums[0]), _sigmoid(sums[1])
    if cell is Cell.GRU:
        q = s[2 * u :]
        recalled = _times(r, q)
    else:
        q = _times(r, h)
        recalled = _add(_apply(w[2 * u :], q), bias[2 * u :])
    n = _tanh(_add(projected[2 * u :], recalled))
    return _add(_times(_rest(z), n), _times(z, h)), r + z + n + q


@dataclass
class _StepGradients:
    dp: Vector
    ds: Vector
    inputs: Matrix  # what each gate's block of w multiplied
    dh: Vector
    dc: Vector


def _step_back(
    cell: Cell, columns: Matrix, saved: Vector, h: Vector, c: Vector, new_h: Vector, dh: Vector, dc: Vector
) -> _StepGradients:
    """`h` and `c` are from before the step, `dh` and `dc` from after it, and `columns` are w's."""
    u = len(h)
    if cell in (Cell.TANH, Cell.RELU):
        passed = [d if y > 0 else 0.0 for d, y in zip(dh, new_h, strict=True)]
        dp = passed if cell is Cell.RELU else _times(dh, _tanh_slope(new_h))
        return _StepGradients(dp, dp, [h], _apply(columns, dp), dc)
    if cell is Cell.LSTM:
        i, f, g, o, new_c = _blocks(saved, u)
        dc = _add(dc, _times(dh, o, _tanh_slope(_tanh(new_c))))
        dp = (
            _times(dc, g, i, _rest(i))
            + _times(dc, c, f, _rest(f))
            + _times(dc, i, _tanh_slope(g))
            + _times(dh, _tanh(new_c), o, _rest(o))
        )
        return _StepGradients(dp, dp, [h] * 4, _apply(columns, dp), _times(dc, f))
    r, z, n, q = _blocks(saved, u)
    dn = _times(dh, _rest(z), _tanh_slope(n))
    dz = _times(dh, [old - new for old, new in zip(h, n, strict=True)], z, _rest(z))
    if cell is Cell.GRU:
        dr = _times(dn, q, r, _rest(r))
        ds = dr + dz + _times(dn, r)
        return _StepGradients(dr + dz + dn, ds, [h] * 3, _add(_times(dh, z), _apply(columns, ds)), dc)
    dq = _apply([column[2 * u :] for column in columns], dn)
    dr = _times(dq, h, r, _rest(r))
    through_gates = _apply([column[: 2 * u] for column in columns], dr + dz)
    dp = dr + dz + dn
    return _StepGradients(dp, dp, [h, h, q], _add(_add(_times(dh, z), _times(dq, r)), through_gates), dc)


def SequenceMask(mask: Array, x: Array, value: float) -> None:
    filler = rounded(value, x).item()
    store(mask, [0.0 if all(feature == filler for feature in step) else 1.0 for step in rows_of(x)])


def RecurrentForward(
    h: Array,
    last: Array | None,
    saved: Array | None,
    projected: Array,
    w: Array,
    bias: Array | None,
    mask: Array | None,
    cell: Cell,
) -> None:
    batch, steps, u = h.shape
    weights, biases = rows_of(w), flat_or(bias, 0.0, len(w))
    inputs, present = rows_of(projected), flat_or(mask, 1.0, batch * steps)
    states, records = [], []
    for n in range(batch):
        state, memory = [0.0] * u, [0.0] * u
        for at in range(n * steps, (n + 1) * steps):
            if present[at]:
                state, record = _step(cell, weights, biases, inputs[at], state, memory)
                memory = record[4 * u :]
            else:
                record = [0.0] * (4 * u) + (memory if cell is Cell.LSTM else [])
            states.append(state)
            records.append(record)
    store(h, states)
    store(last, states[steps - 1 :: steps])
    store(saved, records)


def RecurrentBackward(
    dprojected: Array,
    dw: Array | None,
    dbias: Array | None,
    dh: Array | None,
    dlast: Array | None,
    h: Array,
    saved: Array | None,
    w: Array,
    mask: Array | None,
    cell: Cell,
) -> None:
    batch, steps, u = h.shape
    columns, states, present = transpose(rows_of(w)), rows_of(h), flat_or(mask, 1.0, batch * steps)
    records = zeros(batch * steps, 0) if saved is None else rows_of(saved)
    upstream = zeros(batch * steps, u) if dh is None else rows_of(dh)
    finals = zeros(batch, u) if dlast is None else rows_of(dlast)
    by_input, by_weight, by_bias = zeros(batch * steps, len(w)), zeros(len(w), u), [0.0] * len(w)
    for n in range(batch):
        dstate, dmemory = finals[n], [0.0] * u
        for t in reversed(range(steps)):
            at = n * steps + t
            dstate = _add(dstate, upstream[at])
            if not present[at]:
                continue
            state, memory = (states[at - 1], records[at - 1][4 * u :]) if t else zeros(2, u)
            back = _step_back(cell, columns, records[at], state, memory, states[at], dstate, dmemory)
            by_input[at], dstate, dmemory = back.dp, back.dh, back.dc
            by_bias = _add(by_bias, back.ds)
            for j, ds in enumerate(back.ds):
                by_weight[j] = [
                    old + ds * x for old, x in zip(by_weight[j], back.inputs[j // u], strict=True)
                ]
    store(dprojected, by_input)
    store(dw, by_weight)
    store(dbias, by_bias)
