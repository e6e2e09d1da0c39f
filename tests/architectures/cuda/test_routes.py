"""The routes that only large shapes would choose, forced at sizes that Reference can check."""

import numpy as np
import pytest

from architectures.cuda.kernels import launching, product, recurrent
from architectures.interface import RELU, TANH, Cell, Window, Workspace
from architectures.interface.conformance import CASES, Trial
from architectures.interface.conformance.cases.convolution import convolution
from architectures.interface.conformance.cases.recurrent import from_forward_pass
from architectures.interface.conformance.cases.shapes import rearrangement
from architectures.interface.declaration import REALS

CONVOLUTIONS = ["ConvLayerForward", "CalculateConvActivationGradients", "CalculateConvWeightGradients"]


def trials(kernels, *sizes):
    return [Trial(CASES[kernel], size) for kernel in kernels for size in sizes]


def sequences(cells, **size):
    return [
        trial
        for cell in cells
        for trial in (
            Trial(CASES["RecurrentForward"], {**size, "cell": cell}),
            Trial(CASES["RecurrentBackward"], {**size, "cell": cell, "edit": from_forward_pass}),
        )
    ]


PRODUCTS = [
    *trials(
        ["MultiplyTranspose", "Multiply", "TransposeMultiply"],
        {"m": 132, "n": 68, "k": 72, "then": TANH},
        {"m": 131, "n": 65, "k": 67, "then": RELU},
    ),
    *trials(
        CONVOLUTIONS,
        convolution(3, 8, 16, Window((7, 7), 3, padding=1, groups=2)),
        convolution(2, 15, 9, Window((9, 8), 3, stride=2, padding=1)),
    ),
    *sequences([Cell.LSTM, Cell.GRU, Cell.GRU_RESET_BEFORE], b=14, t=5, u=12),
]
LONG_SUMS = [
    *trials(["SumColumns"], {"rows": (2100,), "n": 10}, {"rows": (1100,), "n": 37}),
    *trials(["BatchNormForwardTraining", "BatchNormBackward"], {"leading": (1500,), "c": 7, "epsilon": 1e-3}),
    *trials(["MeanSquaredError", "CrossEntropy", "SoftmaxCrossEntropy"], {"m": 700, "n": 3}),
    *trials(["ClipByNorm"], {"n": 3000, "limit": 1.0}),
    *trials(["TransposeMultiply"], {"m": 5, "n": 3, "k": 4000}),
    *trials(CONVOLUTIONS, convolution(3, 2, 4, Window((20, 20), 3, padding=1, groups=2))),
]


@pytest.mark.parametrize("splits", [1, 3])
@pytest.mark.parametrize(
    ("real", "place"),
    [(real, place) for real in REALS for place in range(len(product.tiles(real, product.Order.PLAIN)))],
    ids=str,
)
def test_every_tile_with_and_without_a_split(cuda, monkeypatch, real, place, splits):
    def forced(candidates, m, n, groups, terms, most_splits):
        tile = candidates[place % len(candidates)]
        return tile, launching.ceiling(terms, splits * tile.depth) * tile.depth

    monkeypatch.setattr(product, "choose", forced)
    for trial in PRODUCTS:
        trial.check(cuda, real)


@pytest.mark.parametrize("limit", [None, 0, 1000])
def test_long_sums_are_right_within_any_scratch_limit(cuda, limit):
    workspace = Workspace(scratch_limit=limit)
    for trial in LONG_SUMS:
        for real in REALS:
            trial.check(cuda, real, workspace=workspace)
    assert workspace.memory is None if limit == 0 else workspace.memory.nbytes <= (limit or 32 << 20)


def test_runs_repeat_exactly(cuda):
    for trial in (*PRODUCTS, *LONG_SUMS):
        first, *others = ([array.tobytes() for array in trial.run(cuda).values()] for _ in range(3))
        assert all(bits == first for bits in others), trial


@pytest.mark.parametrize("real", REALS, ids=str)
def test_blocks_that_take_several_sequences_in_several_rounds(cuda, monkeypatch, real):
    monkeypatch.setattr(recurrent, "PROCESSORS", 1)
    monkeypatch.setattr(recurrent, "MOST_BLOCKS", 2)
    for trial in (*sequences(Cell, b=11, t=4, u=5), *sequences([Cell.LSTM], b=5, t=2, u=70)):
        trial.check(cuda, real)


def test_a_state_too_wide_for_shared_memory(cuda, monkeypatch):
    monkeypatch.setattr(recurrent, "SHARED_BYTES", 16)
    for trial in sequences(Cell, b=5, t=3, u=9):
        trial.check(cuda, workspace=Workspace(scratch_limit=500))
    with pytest.raises(ValueError, match="9 recurrent units need a scratch limit"):
        trial.check(cuda, workspace=Workspace(scratch_limit=100))


def test_tiled_transposition(cuda):
    sizes = [rearrangement((3, 33, 70), (0, 2, 1)), rearrangement((2, 9, 5, 8), (0, 2, 3, 1))]
    for trial in trials(["Rearrange"], *sizes, rearrangement((40, 9), (1, 0))):
        trial.check(cuda)


@pytest.mark.parametrize("bits", [32, 64])
def test_division_by_multiplication_is_exact_up_to_the_largest_index(bits):
    largest, rng = 2 ** (bits - 1) - 1, np.random.default_rng(0)
    for value in (1, 2, 3, 7, 641, 2**16, 2**31 - 1, largest, *rng.integers(1, 2**31, 50).tolist()):
        divisor = launching.divisor(value, bits)
        assert -largest - 1 <= divisor["magic"] <= largest
        edge = largest // value * value
        for n in (0, value - 1, value, edge - 1, edge, largest):
            assert 2 * n * (divisor["magic"] % 2**bits) >> bits >> divisor["shift"] == n // value


def test_a_window_too_large_for_its_table_is_refused(cuda):
    window = Window((2**16,), 2**16, padding="same")
    y, x, w = cuda.zeros((1, 2**16, 1)), cuda.zeros((1, 2**16, 1)), cuda.zeros((2**16, 1, 1))
    with pytest.raises(ValueError, match="Cuda's limit is"):
        cuda.ConvLayerForward(y, x, w, None, window)
