import pytest

from architectures.interface import Window


@pytest.mark.parametrize(
    ("window", "output", "padding"),
    [
        (Window((5,), 2, 2), (2,), ((0, 0),)),
        (Window((5,), 2, 2, ceil=True), (3,), ((0, 0),)),
        (Window((5,), 2, 2, 1, ceil=True), (3,), ((1, 1),)),  # a fourth window would start in the padding
        (Window((4, 7), (4, 3), (1, 2), "same", (1, 2)), (4, 4), ((1, 2), (2, 2))),
        (Window((8,), 1, 3, "same"), (3,), ((0, 0),)),
        (Window((6, 6), 3, padding=(1, (0, 2))), (6, 6), ((1, 1), (0, 2))),
        (Window((20,), 4, 2, 2), (11,), ((2, 2),)),
        (Window((21,), 4, 2, 2), (11,), ((2, 2),)),
    ],
)
def test_sizes(window, output, padding):
    assert (window.output, window.padding) == (output, padding)


def test_equal_geometries_are_one_value():
    assert len({Window((5, 5), 3, padding="same"), Window([5, 5], [3, 3], padding=[[1, 1], 1])}) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (((), 1), ValueError, "at least one spatial axis"),
        (((3,), 2, 1, 0, 3), ValueError, "spans 4 along spatial axis 0, but the padded input has only 3"),
        (((3, 3), (1, 1, 1)), ValueError, "3 entries where 2 are needed"),
        (((3,), 1, 0), ValueError, "stride must be between 1 and"),
        (((3,), 1.5), TypeError, "kernel must be a whole number"),
        (((3,), 1, 1, -1), ValueError, "padding must be between 0 and"),
        (((3,), 1, 1, "full"), ValueError, '"same", "valid" or numbers'),
        (((2**16, 2**16), 1), ValueError, "the limit is"),
    ],
)
def test_impossible_geometries_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        Window(*arguments)
