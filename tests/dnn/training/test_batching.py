import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dnn.training.batching import Batching, samples_in
from dnn.training.parallel import Team


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 300), min_size=1, max_size=6).filter(any), st.integers(1, 70))
def test_uneven_holdings_are_used_up_in_full_batches(holdings, batch):
    runs = Batching(Team(0, len(holdings)), batch).runs_over(holdings)
    assert [samples_in(runs, rank) for rank in range(len(holdings))] == holdings
    sizes = [sum(shares) for shares, steps in runs for _ in range(steps)]
    assert set(sizes[:-1]) <= {batch} and 0 < sizes[-1] <= batch
    assert len(runs) <= len(holdings) + 1 and min(min(run.shares) for run in runs) >= 0


def test_the_ranks_parts_of_an_order_make_up_its_batches():
    batchings = [Batching(Team(rank, 3), 4) for rank in range(3)]
    parts = [each.own_part(np.arange(9), each.even_runs(9)).tolist() for each in batchings]
    assert parts == [[0, 1, 4, 5, 8], [2, 6], [3, 7]]
