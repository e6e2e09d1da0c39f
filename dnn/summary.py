"""A net as a table."""

from collections.abc import Sequence

from .core import Core
from .graph import walk
from .layers import Activation, Layer


def count_parameters(core: Core, trainable_only: bool = False) -> int:
    slots = [slot for slot in core.graph.slots.values() if slot.trainable or not trainable_only]
    return sum(slot.parameter.layout.size for slot in slots if not slot.parameter.statistic)


def _title(layer: Layer) -> str:
    words = [type(layer).__name__]
    activation = layer if isinstance(layer, Activation) else getattr(layer, "activation", None)
    if isinstance(activation, Activation) and activation.name != "identity":
        words.append(activation.name)
    if not getattr(layer, "trainable", True):
        words.append("(frozen)")
    return " ".join(words)


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([*map(str.ljust, row[:-1], widths), row[-1].rjust(widths[-1])]).rstrip() for row in rows
    ]


def summarize(core: Core) -> str:
    rows = [("Layer", "Type", "Output", "Parameters"), ("", "Input", str(core.graph.input_shape), "")]
    for node in walk(core.graph.nodes):
        if not node.implied:
            count = sum(s.parameter.layout.size for s in node.slots.values() if not s.parameter.statistic)
            rows.append((node.name, _title(node.layer), str(node.y.shape), f"{count:,}" if count else ""))
    totals = f"{count_parameters(core):,} parameters, {count_parameters(core, True):,} trainable"
    return "\n".join(
        [*_table(rows), f"{totals}; {core.loss.name}; {core.dtype} on {core.architecture.__name__}"]
    )
