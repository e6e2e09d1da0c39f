"""Hypothesis strategies for the sizes of kernel calls."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from architectures.interface import Window
from architectures.interface.conformance.cases.convolution import convolution


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def windows(draw, groups=1, pooling=False):
    rank = draw(st.integers(1, 4))
    most_taps, most_spare = {1: (7, 20), 2: (4, 7), 3: (3, 3), 4: (2, 1)}[rank]
    axes = []
    for _ in range(rank):
        kernel, stride = draw(st.integers(1, most_taps)), draw(st.integers(1, 3))
        dilation = 1 if pooling else draw(st.integers(1, 3))
        padding = draw(st.tuples(*[st.integers(0, kernel - 1 if pooling else min(kernel, most_spare))] * 2))
        least = max((kernel - 1) * dilation + 1 - sum(padding), 1)
        axes.append((least + draw(st.integers(0, most_spare)), kernel, stride, padding, dilation))
    return Window(*zip(*axes, strict=True), groups=groups, ceil=pooling and draw(st.booleans()))


@st.composite
def convolutions(draw, widest=20):
    groups = draw(st.sampled_from([1, 1, 2, 3, 9]))
    per_group = st.integers(1, max(widest // groups, 1))
    window = draw(windows(groups))
    return convolution(draw(st.integers(1, 3)), groups * draw(per_group), groups * draw(per_group), window)


def pools(widest=35):
    return st.fixed_dictionaries(
        {"b": st.integers(1, 3), "c": st.integers(1, widest), "window": windows(pooling=True)}
    )
