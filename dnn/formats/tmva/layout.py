"""Layout strings, such as "CONV|8|3|3|1|1|1|1|RELU,RESHAPE|FLAT,DENSE|64|TANH,LINEAR"."""

import math
from collections.abc import Sequence

from ...layers import Conv, Dense, Dropout, Flatten, Layer, MaxPool, Reshape
from . import codes, fields
from .stack import Stack, batch_norm

_ACTIVATIONS = codes.ACTIVATIONS | {"LEAKYRELU": "leaky_relu", "ELU": "elu", "GELU": "gelu", "SILU": "silu"}
_SYNTAX = {
    "DENSE": "DENSE|width|ACTIVATION",
    "CONV": "CONV|filters|kH|kW|sH|sW|pH|pW|ACTIVATION",
    "MAXPOOL": "MAXPOOL|kH|kW|sH|sW",
    "RESHAPE": "RESHAPE|C|H|W, or RESHAPE|FLAT",
    "BNORM": "BNORM|momentum|epsilon",
    "RNN": "RNN|state|input|steps|remember|returnSequence",
    "LSTM": "LSTM|state|input|steps|remember|returnSequence",
    "GRU": "GRU|state|input|steps|remember|returnSequence|resetAfter",
}


def parse_layout(
    text: str,
    input_shape: Sequence[int],
    outputs: int | None = None,
    *,
    loss: str | None = None,
    dropout: Sequence[float | None] = (),
) -> list[Layer]:
    """The layers of a TMVA layout string. A dense layer with no width has `outputs` units.

    `dropout` gives the rate of a Dropout to put before each of the string's layers, or None.
    """
    entries = fields.split(text.strip().removeprefix("Layout="), ",")
    if not entries:
        raise ValueError("the layout has no layers")
    if any(dropout[len(entries) :]):
        raise ValueError(f"DropConfig has {len(dropout)} entries, but the layout {len(entries)} layers")
    if outputs is None and loss != "softmax_cross_entropy":
        outputs = 1
    stack, rates = Stack(tuple(input_shape)), dict(enumerate(dropout))
    for index, entry in enumerate(entries):
        try:
            if (rate := rates.get(index)) is not None:
                stack.append(Dropout(rate))
            kind, values = _kind_and_values(entry)
            if kind == "DENSE":
                width, activation = _width_and_activation(values, math.prod(input_shape), outputs)
                if index == len(entries) - 1:
                    activation = _last_activation(activation, loss)
                stack.append(Dense(width, activation or "tanh"))
            else:
                _append(stack, kind, values)
        except ValueError as error:
            raise ValueError(f"layer {index} of the layout, {entry[:80]!r}: {error}") from None
    stack.arrange((math.prod(stack.shape),))
    return stack.layers


def _kind_and_values(entry: str) -> tuple[str, list[str]]:
    values = fields.split(entry, "|")
    if values and not fields.is_formula(values[0]):
        first = fields.name("layer or activation", values[0], [*_SYNTAX, *_ACTIVATIONS])
        if first in _SYNTAX:
            return first, values[1:]
    return "DENSE", values


def _activation(text: str) -> str:
    return _ACTIVATIONS[fields.name("activation", text, _ACTIVATIONS)]


def _width_and_activation(values: list[str], variables: int, outputs: int | None) -> tuple[int, str | None]:
    widths = [fields.formula(value, variables) for value in values if fields.is_formula(value)]
    names = [_activation(v) for v in values if not fields.is_formula(v) and v.upper() != "DENSE"]
    if len(widths) > 1 or len(names) > 1:
        raise ValueError(f"write it as {_SYNTAX['DENSE']}")
    if not (width := sum(widths) or outputs):
        raise ValueError("give it a width, since the number of classes is not known here")
    return width, next(iter(names), None)


def _last_activation(written: str | None, loss: str | None) -> str:
    """TMVA's implied tanh, or a sigmoid before the loss's own, would confine the scores to a narrow band."""
    doubled = written == "sigmoid" and loss in ("binary_cross_entropy", "softmax_cross_entropy")
    return "identity" if written is None or doubled else written


def _append(stack: Stack, kind: str, values: list[str]) -> None:
    def sizes(first: int, last: int, least: int = 1) -> tuple[int, ...]:
        return tuple(fields.whole("a size", value, least) for value in values[first:last])

    match kind, len(values):
        case "CONV", 7 | 8:
            activation = _activation(values[7]) if values[7:] else "tanh"
            window = sizes(1, 3), sizes(3, 5), sizes(5, 7, least=0)
            stack.append(Conv(sizes(0, 1)[0], *window, activation=activation))
        case "MAXPOOL", 4:
            stack.append(MaxPool(sizes(0, 2), sizes(2, 4)))
        case "RESHAPE", 1 | 4:  # older strings give the sizes before FLAT
            fields.name("option", values[-1], ["FLAT"])
            stack.append(Flatten())
        case "RESHAPE", 3:
            stack.append(Reshape(sizes(0, 3)))
        case "BNORM", 0 | 1 | 2:
            decay = fields.real("momentum", values[0], -math.inf) if values else -1
            epsilon = fields.real("epsilon", values[1]) if values[1:] else 1e-4
            stack.append(batch_norm(decay, epsilon, per_activation=len(stack.shape) == 2))
        case ("RNN" | "LSTM", 3 | 4 | 5) | ("GRU", 3 | 4 | 5 | 6):
            flags = [fields.whole("a flag", value, 0, 1) for value in values[3:]]
            stack.append_recurrent(kind, *sizes(0, 3), *[*flags, 0, 0, 0][:3])
        case _:
            raise ValueError(f"write it as {_SYNTAX[kind]}")
