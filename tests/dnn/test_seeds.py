import numpy as np
import pytest

from dnn.seeds import Purpose, generator, shuffled


@pytest.mark.parametrize("count", [10_000, 600_000])
def test_shuffling_keeps_every_row_and_no_trace_of_their_order(count):
    rows = np.arange(count) * 3 + 1
    first, again, second = (shuffled(rows, generator(0, Purpose.ORDER, epoch)) for epoch in (0, 0, 1))
    np.testing.assert_array_equal(np.sort(first), np.arange(count) * 3 + 1)
    np.testing.assert_array_equal(first, again)
    correlations = np.corrcoef([rows, first, np.roll(first, 1), second])[np.triu_indices(4, 1)]
    assert np.abs(correlations).max() < 4 / np.sqrt(count)
