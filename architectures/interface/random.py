"""The counter-based random bits behind dropout, which every architecture reproduces exactly."""

GOLDEN = 0x9E3779B97F4A7C15
# Each round is x = (x ^ x >> shift) * factor.
ROUNDS_64 = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
ROUNDS_32 = ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))


def _mix(x: int, rounds: tuple[tuple[int, int], ...], bits: int) -> int:
    x %= 1 << bits
    for shift, factor in rounds:
        x = (x ^ x >> shift) * factor % (1 << bits)
    return x


def stream(key: int, counter: int) -> int:
    """64 bits that stand for one use of one key."""
    return _mix(_mix(key, ROUNDS_64, 64) + counter * GOLDEN, ROUNDS_64, 64)


def draw(stream: int, index: int) -> int:
    """The 32 bits of element `index` in a stream."""
    return _mix(_mix(index + stream, ROUNDS_32, 32) ^ stream >> 32, ROUNDS_32, 32)


def threshold(rate: float) -> int:
    """An element is kept when its draw is at least this."""
    return int(rate * 2**32)
