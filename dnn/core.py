"""A net's definition together with its state on an architecture."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from architectures.interface import Architecture, Array, Recorder, Workspace
from architectures.interface.names import choose

from . import checks
from .graph import ALIGNMENT, Graph, Slot
from .inputs import Intake, real_array
from .layers.initializers import INITIALIZERS
from .losses import Loss
from .seeds import Purpose, generator

if TYPE_CHECKING:
    from .data.pipeline import Pipeline
    from .training.optimizers import Optimizer

CLOCK, UPDATES = "clock", "updates"  # the other counters bear their layer's name
MAX_COUNT = 2**62


@dataclass(frozen=True)
class State:
    """All that training changes, in the form that users see, whatever the architecture."""

    weights: dict[str, np.ndarray]
    counters: dict[str, int] = field(default_factory=dict)
    epochs: int = 0
    optimizer: "Optimizer | None" = None
    moments: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # by kind, then as `weights`

    def __post_init__(self) -> None:
        for name, count in (*self.counters.items(), ("epochs", self.epochs)):
            if checks.whole(f"the count {name!r}", count, 0) > MAX_COUNT:
                raise ValueError(f"the count {name!r} may be at most {MAX_COUNT}")


class Snapshot:
    """A quick copy of a core's state, which stays on the architecture."""

    def __init__(self, core: "Core") -> None:
        self.arrays = [core.architecture.empty(array.shape, array.dtype) for array in core.changing]
        self.epochs = 0

    def take(self, core: "Core") -> None:
        for kept, array in zip(self.arrays, core.changing, strict=True):
            core.architecture.assign(kept, array)
        self.epochs = core.epochs

    def put_back(self, core: "Core") -> None:
        core.version += 1
        for kept, array in zip(self.arrays, core.changing, strict=True):
            core.architecture.assign(array, kept)
        core.epochs = self.epochs


class Core:
    """Parameters and running statistics are one flat buffer, as are gradients and each optimizer moment."""

    def __init__(
        self,
        architecture: type[Architecture],
        graph: Graph,
        workspace: Workspace,
        loss: str,
        dtype: np.dtype,
        seed: int,
        initializer: str | None,
        pipeline: "Pipeline | None",
    ) -> None:
        self.architecture, self.graph, self.workspace, self.dtype = architecture, graph, workspace, dtype
        self.loss, self.seed, self.pipeline = (
            Loss(loss, graph.output_shape),
            checks.whole("seed", seed, 0),
            pipeline,
        )
        self.initializer = (
            None if initializer is None else choose("initializer", initializer, list(INITIALIZERS))
        )
        self.values = architecture.zeros((max(graph.size, ALIGNMENT),), dtype)
        self._counter_index = {name: i for i, name in enumerate([CLOCK, UPDATES, *graph.counted])}
        self.counters = architecture.zeros((len(self._counter_index),), np.int64)
        self.optimizer: Optimizer | None = None
        self.moments: dict[str, Array] = {}
        self.epochs = 0
        self.version = 0  # rises whenever the values may have changed

    @cached_property
    def gradients(self) -> Array:
        return self.architecture.zeros((max(self.graph.trainable_size, ALIGNMENT),), self.dtype)

    @property
    def changing(self) -> list[Array]:
        return [self.counters, self.values, *self.moments.values()]

    @property
    def intake(self) -> Intake:
        return Intake(self.graph.input_shape, self.loss, self.dtype, self.pipeline)

    def record(self, batch: int | None = None) -> Recorder:
        return self.architecture.record(self.workspace, batch)

    def counter(self, name: str) -> Array:
        index = self._counter_index[name]
        return self.counters[index : index + 1]

    @staticmethod
    def view(flat: Array, slot: Slot) -> Array:
        return flat[slot.span].reshape(slot.parameter.layout.stored)

    def unpack(self, flat: Array, trainable_only: bool = False) -> dict[str, np.ndarray]:
        host = self.architecture.to_numpy(flat)
        slots = [slot for slot in self.graph.slots.values() if slot.trainable or not trainable_only]
        return {slot.name: slot.parameter.layout.fetch(host[slot.span]) for slot in slots}

    def pack(self, flat: Array, arrays: Mapping[str, Any]) -> None:
        """Overwrite some parameters, or none if any is refused."""
        checked = [self._checked(name, values) for name, values in arrays.items()]
        self.version += 1
        for slot, stored in checked:
            self.architecture.assign(self.view(flat, slot), stored)

    def _checked(self, name: str, values: Any) -> tuple[Slot, np.ndarray]:
        slot = self.graph.slots[choose("weight", name, self.graph.slots)]
        array = real_array(name, values)
        if array.shape != slot.parameter.shape:
            raise ValueError(f"{name} must have shape {slot.parameter.shape}, not {array.shape}")
        with np.errstate(over="ignore", invalid="ignore"):
            stored = np.ascontiguousarray(slot.parameter.layout.store(array), self.dtype)
        if not np.isfinite(stored).all():
            raise ValueError(f"{name} holds NaN, infinity or a number too large for {self.dtype}")
        if name.endswith(".running_var") and stored.min() < 0:
            raise ValueError(f"{name} holds a negative variance")
        return slot, stored

    def initialize(self, keep_frozen: bool = False) -> None:
        for index, slot in enumerate(self.graph.slots.values()):
            parameter = slot.parameter
            if keep_frozen and not getattr(slot.layer, "trainable", True):
                continue
            if parameter.value is None:
                default = self.initializer or ("he_uniform" if slot.before_relu else "glorot_uniform")
                draw = INITIALIZERS[slot.option("initializer", default)]
                random = generator(self.seed, Purpose.WEIGHTS, index)
                values = draw(random, parameter.shape, *parameter.fan_in_and_out)
            else:
                values = np.full(parameter.shape, parameter.value)
            self.pack(self.values, {slot.name: values})
        self.architecture.assign(self.counters, np.zeros(self.counters.shape, np.int64))
        self.epochs = 0
        self.use(None)

    def use(self, optimizer: "Optimizer | None") -> None:
        """Go on with an equal optimizer, and start afresh with any other."""
        if optimizer != self.optimizer:
            kinds = optimizer.moments if optimizer else ()
            self.moments = {kind: self.architecture.zeros(self.gradients.shape, self.dtype) for kind in kinds}
            self.architecture.assign(self.counter(UPDATES), np.zeros(1, np.int64))
            self.optimizer = optimizer

    def state(self, snapshot: Snapshot | None = None) -> State:
        counters, values, *moments = snapshot.arrays if snapshot else self.changing
        return State(
            self.unpack(values),
            dict(zip(self._counter_index, self.architecture.to_numpy(counters).tolist(), strict=True)),
            snapshot.epochs if snapshot else self.epochs,
            self.optimizer,
            {kind: self.unpack(flat, True) for kind, flat in zip(self.moments, moments, strict=True)},
        )

    def restore(self, state: State) -> None:
        counts = [state.counters.get(name, 0) for name in self._counter_index]
        self.pack(self.values, state.weights)
        self.use(state.optimizer)
        for kind, flat in self.moments.items():
            self.pack(flat, state.moments[kind])
        self.architecture.assign(self.counters, np.array(counts, np.int64))
        self.epochs = state.epochs
