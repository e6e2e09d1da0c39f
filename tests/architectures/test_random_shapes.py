"""The table's harness, at sizes that nobody chose."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from architectures.interface import Cell
from architectures.interface.conformance import CASES, Trial
from architectures.interface.conformance.cases.common import FUSED
from architectures.interface.conformance.cases.recurrent import from_forward_pass
from architectures.interface.conformance.cases.shapes import rearrangement
from tests.architectures.shapes import convolutions, pools, seeded


def sizes(**extents):
    return st.fixed_dictionaries(
        {name: st.integers(1, most) if isinstance(most, int) else most for name, most in extents.items()}
    )


def axes(most, count):
    return st.lists(st.integers(1, most), min_size=1, max_size=count).map(tuple)


@st.composite
def rearrangements(draw):
    shape = draw(axes(7, 5))
    return rearrangement(shape, tuple(draw(st.permutations(range(len(shape))))))


FAMILIES = {
    "products": (
        "MultiplyTranspose Multiply TransposeMultiply",
        sizes(m=70, n=70, k=70, then=st.sampled_from(FUSED)),
    ),
    "rows": ("AddRowWise SumColumns Softmax SoftmaxBackward", sizes(rows=axes(9, 3), n=70)),
    "convolution": (
        "Im2col Col2im ConvLayerForward CalculateConvActivationGradients CalculateConvWeightGradients",
        convolutions(),
    ),
    "pooling": ("Downsample MaxPoolLayerBackward AveragePoolForward AveragePoolBackward", pools()),
    "normalization": (
        "BatchNormForwardTraining BatchNormForwardInference BatchNormBackward",
        sizes(leading=axes(7, 3), c=70, epsilon=st.just(0.1)),
    ),
    "losses": ("MeanSquaredError CrossEntropy SoftmaxCrossEntropy", sizes(m=70, n=35)),
    "recurrence": ("RecurrentForward", sizes(b=17, t=5, u=20, cell=st.sampled_from(Cell))),
    "recurrence backward": (
        "RecurrentBackward",
        sizes(b=17, t=5, u=20, cell=st.sampled_from(Cell), edit=st.just(from_forward_pass)),
    ),
    "rearrangement": ("Rearrange", rearrangements()),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_random_shapes_agree_with_reference(fast_arch, family):
    kernels, strategy = FAMILIES[family]

    @seeded(200 if family in ("convolution", "pooling") else 40)
    @given(strategy, st.integers(0, 1))
    def agree(size, shift):
        for kernel in kernels.split():
            trial = Trial(CASES[kernel], size)
            trial.check(fast_arch, "float32", shift)
            trial.check(fast_arch, "float64", shift)

    agree()
