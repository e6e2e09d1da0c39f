"""Where a padded sequence's mask is made."""

from collections.abc import Sequence

from .base import Layer
from .dense import Dense
from .elementwise import Activation, Dropout
from .normalization import BatchNorm
from .recurrent import Recurrent
from .residual import Residual


def _keeps_steps(layer: Layer) -> bool:
    if isinstance(layer, Residual):
        return all(map(_keeps_steps, layer.branches["body"]))
    return isinstance(layer, Dense | Dropout | Activation | BatchNorm | Recurrent)


def padding_values(layers: Sequence[Layer]) -> dict[int, float]:
    """By index, the padding to look for in a layer's input if no mask has reached it.

    A `mask_value` applies from the first of the step-by-step layers before its own, which alter the padding.
    """
    values: dict[int, float] = {}
    for index, layer in reversed(list(enumerate(layers))):
        value = layer.mask_value if isinstance(layer, Recurrent) else None
        if isinstance(layer, Residual):
            value = padding_values(layer.branches["body"]).get(0)
        if value is None and _keeps_steps(layer):
            value = values.get(index + 1)
        if value is not None:
            values[index] = value
    return values
