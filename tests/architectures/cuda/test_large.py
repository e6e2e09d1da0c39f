"""An array of more than 2^31 elements."""

import numpy as np
import pytest

from architectures.interface import RELU, Window

ROWS, COLUMNS = 2**21 + 1, 2**10


def test_the_last_row_is_reached(cuda):
    if cuda.free_memory() < 5 * ROWS * COLUMNS:
        pytest.skip("needs 10 GiB of device memory")
    x, last = cuda.empty((ROWS, COLUMNS)), np.arange(COLUMNS, dtype="float32")
    cuda.Fill(x, -1.0)
    cuda.assign(x[-1], last)
    cuda.ActivationFunctionForward(x, x, RELU)

    def result(kernel, shape, *arguments):
        getattr(cuda, kernel)(output := cuda.empty(shape), *arguments)
        return cuda.to_numpy(output).ravel()

    position, ones = cuda.asarray([ROWS - 1], "int64"), cuda.asarray(np.ones(COLUMNS), "float32")
    np.testing.assert_array_equal(result("GatherBatch", (1, COLUMNS), x, None, position), last)
    np.testing.assert_array_equal(result("SumColumns", (COLUMNS,), x), last)

    signals, window = x.reshape(ROWS, COLUMNS // 4, 4), Window((COLUMNS // 4,), COLUMNS // 4)
    sums = result("ConvLayerForward", (ROWS, 1, 1), signals, ones.reshape(-1, 4, 1), None, window)
    assert sums[-1] == last.sum() and not sums[:-1].any()
    maxima = result("Downsample", (ROWS, 1, 4), None, signals, window)
    assert maxima[-4:].tolist() == last[-4:].tolist() and not maxima[:-4].any()
