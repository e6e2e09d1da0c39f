"""What a recurrent step does around its matrix products.

Pointers into sequences stand at the step in question, so their rows are `steps` steps apart. The states
and their gradients live in scratch space, with rows `pitch` apart.
"""

from collections.abc import Iterator

from ...interface import Cell
from ..native.emitter import Emitter
from ..native.routine import Int, Reals, emitted
from ..native.values import Lanes, Pointer, Value, fma, where
from .functions import activate, backpropagate, sigmoid, tanh


def _units(
    e: Emitter, mask: Pointer, rows: Value, steps: Value, u: Value
) -> Iterator[tuple[Value, Lanes, Value]]:
    for row in e.range(rows):
        flag = e.variable(e.constant(1, e.real))
        with e.when(mask.given):
            flag.value = mask[row * steps]
        for at in e.vectors(u):
            yield row, at, flag.value.differs(0)


def _blocks(at: Lanes, start: Value, u: Value, count: int) -> list[Lanes]:
    return [at + start + index * u for index in range(count)]


def _optional(e: Emitter, pointer: Pointer, at: Lanes, present: Value) -> Value:
    value = e.variable(e.vector(0))
    with e.when(present):
        value.value = pointer[at]
    return value.value


@emitted
def reset_state(
    e: Emitter,
    *,
    q: Reals,
    state: Reals,
    s: Reals,
    projected: Reals,
    rows: Int,
    steps: Int,
    u: Int,
    pitch: Int,
) -> None:
    """For a GRU that resets before its projection: q = r h."""
    for row in e.range(rows):
        for at in e.vectors(u):
            r = sigmoid(projected[at + row * steps * 3 * u] + s[at + row * 3 * pitch])
            q[at + row * pitch] = r * state[at + row * pitch]


@emitted
def forward_step(
    e: Emitter,
    cell: Cell,
    *,
    h: Reals,
    saved: Reals,
    state: Reals,
    memory: Reals,
    s: Reals,
    projected: Reals,
    mask: Reals,
    rows: Int,
    steps: Int,
    u: Int,
    pitch: Int,
) -> None:
    for row, at, live in _units(e, mask, rows, steps, u):
        own = e.whole(at.start + row * pitch)
        p = [projected[block] for block in _blocks(at, row * steps * cell.gates * u, u, cell.gates)]
        recurrent = [s[block] for block in _blocks(at, row * cell.gates * pitch, u, cell.gates)]
        previous, kept = state[own], []
        if cell is Cell.LSTM:
            i, f, o = (sigmoid(p[gate] + recurrent[gate]) for gate in (0, 1, 3))
            g = tanh(p[2] + recurrent[2])
            memory[own] = c = where(live, fma(f, memory[own], i * g), memory[own])
            new, kept = o * tanh(c), [*(where(live, gate, 0) for gate in (i, f, g, o)), c]
        elif cell.gates == 3:
            r, z = (sigmoid(p[gate] + recurrent[gate]) for gate in (0, 1))
            q = recurrent[2] if cell is Cell.GRU else r * previous
            n = tanh(fma(r, q, p[2]) if cell is Cell.GRU else p[2] + recurrent[2])
            new, kept = fma(z, previous, (1 - z) * n), [where(live, gate, 0) for gate in (r, z, n, q)]
        else:
            new = activate(cell.value, p[0] + recurrent[0], None)
        state[own] = h[at + row * steps * u] = where(live, new, previous)
        with e.when(saved.given):
            for block, value in zip(
                _blocks(at, row * steps * cell.saved * u, u, cell.saved), kept, strict=True
            ):
                saved[block] = value


@emitted
def backward_step(
    e: Emitter,
    cell: Cell,
    *,
    dprojected: Reals,
    ds: Reals,
    earlier: Reals,
    dstate: Reals,
    dmemory: Reals,
    dh: Reals,
    h: Reals,
    saved: Reals,
    mask: Reals,
    step: Int,
    rows: Int,
    steps: Int,
    u: Int,
    pitch: Int,
) -> None:
    """Leave in `dstate` what reaches the earlier state directly, and in `earlier` that state itself.

    Only a GRU that resets after its projection has a `ds` that differs from `dprojected`.
    """
    for row, at, live in _units(e, mask, rows, steps, u):
        own, here = e.whole(at.start + row * pitch), at + row * steps * u
        d = dstate[own] + _optional(e, dh, here, dh.given)
        previous = _optional(e, h, here + -u, step > 0)
        kept_at = _blocks(at, row * steps * cell.saved * u, u, cell.saved)
        gates_at = _blocks(at, row * steps * cell.gates * u, u, cell.gates)
        direct = e.vector(0)
        if cell is Cell.LSTM:
            i, f, g, o, c = (saved[block] for block in kept_at)
            squashed = tanh(c)
            dc = dmemory[own] + backpropagate("tanh", d * o, squashed, None)
            earlier_c = _optional(e, saved, kept_at[4] + -5 * u, step > 0)
            pairs = ("sigmoid", dc * g, i), ("sigmoid", dc * earlier_c, f), ("tanh", dc * i, g)
            gradients = [backpropagate(*pair, None) for pair in (*pairs, ("sigmoid", d * squashed, o))]
            dmemory[own] = where(live, dc * f, dmemory[own])
        elif cell.gates == 3:
            r, z, n, q = (saved[block] for block in kept_at)
            dn, direct = backpropagate("tanh", d * (1 - z), n, None), d * z
            dz = backpropagate("sigmoid", d * (previous - n), z, None)
            gradients = [backpropagate("sigmoid", dn * q, r, None), dz, dn]
            if cell is Cell.GRU:
                for block, gradient in zip(gates_at, (*gradients[:2], dn * r), strict=True):
                    ds[block] = where(live, gradient, 0)
        else:
            gradients = [backpropagate(cell.value, d, h[here], None)]
        for block, gradient in zip(gates_at, gradients, strict=True):
            dprojected[block] = where(live, gradient, 0)
        dstate[own] = where(live, direct, d)
        earlier[here] = previous


@emitted
def reset_gradient(
    e: Emitter,
    *,
    dprojected: Reals,
    dstate: Reals,
    dq: Reals,
    earlier: Reals,
    saved: Reals,
    mask: Reals,
    rows: Int,
    steps: Int,
    u: Int,
    pitch: Int,
) -> None:
    """The backward pass of `reset_state`."""
    for row, at, live in _units(e, mask, rows, steps, u):
        own, r = at + row * pitch, saved[at + row * steps * 4 * u]
        dr = backpropagate("sigmoid", dq[own] * earlier[at + row * steps * u], r, None)
        dprojected[at + row * steps * 3 * u] = where(live, dr, 0)
        dstate[own] += where(live, dq[own] * r, 0)
