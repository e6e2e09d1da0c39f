import numpy as np
import pytest

from architectures import Reference
from architectures.interface import KERNELS
from architectures.interface.conformance import CASES
from architectures.interface.conformance.trial import trials_of


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", KERNELS)
def test_no_value_makes_reference_raise_or_warn(kernel, dtype):
    rng, largest = np.random.default_rng(0), np.finfo(dtype).max
    extremes = [0, -1, 1, largest, -largest, np.inf, -np.inf, np.nan]
    small = [trial for trial in trials_of(CASES[kernel]) if max(map(np.prod, trial.shapes.values())) < 400]
    assert small
    for trial in small:
        arrays = trial.operands(dtype)
        for array in arrays.values():
            if array.dtype.kind == "f":
                array[...] = rng.choice(extremes, array.shape)
        trial.call(Reference, arrays)
