"""The network that users hold."""

import math
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from architectures import Architecture, resolve
from architectures.interface import Workspace
from architectures.interface.declaration import REALS
from architectures.interface.names import choose

from . import checks, formats
from .core import Core, State
from .graph import Graph, as_shape, walk
from .layers import Layer, Residual, Shape, WeightedLayer
from .layers.residual import as_layers
from .losses import SOFTMAX
from .prediction import Predictor, record_prediction
from .summary import count_parameters, summarize
from .training import Adam, Checkpoint, EarlyStopping, History, Optimizer, Schedule, Stream
from .training.loop import Plan, train
from .training.steps import Recipe
from .training.trainer import Trainer

if TYPE_CHECKING:
    from .data.pipeline import Pipeline

_ADAM = Adam()
_NETS: "weakref.WeakSet[DeepNet]" = weakref.WeakSet()


class DeepNet:
    """A list of layers with their weights, on one architecture.

    `input_shape` is one sample's: (features,), (channels, *spatial) or (time, features). `layers` may be a
    TMVA layout string. `threads` defaults to the cores that the process may use, and `scratch_limit` is
    the most bytes of scratch space for each. Calls from several threads take turns.
    """

    def __init__(
        self,
        architecture: type[Architecture] | str,
        input_shape: Sequence[int] | int,
        layers: Sequence[Layer] | str,
        loss: str = SOFTMAX,
        dtype: DTypeLike = "float32",
        seed: int = 0,
        threads: int | None = None,
        *,
        scratch_limit: int | None = None,
        initializer: str | None = None,
        pipeline: "Pipeline | None" = None,
        state: State | None = None,
    ) -> None:
        if isinstance(layers, str):
            from .formats.tmva import parse_layout

            layers = parse_layout(layers, as_shape(input_shape), loss=loss)
        if dtype is None or np.dtype(dtype) not in REALS:
            raise ValueError(f'dtype must be "float32" or "float64", not {dtype!r}')
        workspace = Workspace(
            None if threads is None else checks.whole("threads", threads),
            None if scratch_limit is None else checks.whole("scratch_limit", scratch_limit),
        )
        graph, real = Graph(input_shape, as_layers("layers", layers)), np.dtype(np.dtype(dtype).name)
        _check_pipeline(pipeline, graph.input_shape)
        core = Core(resolve(architecture), graph, workspace, loss, real, seed, initializer, pipeline)
        if state is None:
            core.initialize()
        else:
            core.restore(state)
        self._lock = threading.RLock()
        self._adopt(core)
        _NETS.add(self)

    def _adopt(self, core: Core) -> None:
        self._core, self._predictor, self._trainer = core, Predictor(core), Trainer(core)

    @property
    def architecture(self) -> type[Architecture]:
        return self._core.architecture

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self._core.graph.layers

    @property
    def input_shape(self) -> Shape:
        return self._core.graph.input_shape

    @property
    def output_shape(self) -> Shape:
        return self._core.graph.output_shape

    @property
    def loss(self) -> str:
        return self._core.loss.name

    @property
    def dtype(self) -> np.dtype:
        return self._core.dtype

    @property
    def seed(self) -> int:
        return self._core.seed

    @property
    def threads(self) -> int | None:
        return self._core.workspace.threads

    @property
    def parameter_count(self) -> int:
        """Weights and biases, frozen or not, without running statistics."""
        return count_parameters(self._core)

    @property
    def pipeline(self) -> "Pipeline | None":
        """The names and transforms around the net."""
        return self._core.pipeline

    @pipeline.setter
    def pipeline(self, pipeline: "Pipeline | None") -> None:
        _check_pipeline(pipeline, self.input_shape)
        with self._lock:
            self._core.pipeline = pipeline
            self._predictor = Predictor(self._core)

    def fit(
        self,
        x: ArrayLike | Stream,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        epochs: int = 5,
        batch_size: int = 128,
        optimizer: Optimizer = _ADAM,
        validation: float | Sequence[ArrayLike | None] | Stream | None = None,
        progress: bool = True,
        *,
        shuffle: bool = True,
        balance_classes: bool = False,
        l1: float = 0.0,
        l2: float = 0.0,
        accumulate: int = 1,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        schedule: Schedule | None = None,
        early_stopping: EarlyStopping | None = None,
        callback: "Callable[[DeepNet, History], bool | None] | None" = None,
        checkpoint: Checkpoint | formats.PathLike | None = None,
        communicator: Any = None,
        buffer_size: int = 1 << 27,
    ) -> History:
        """Train on arrays or a Stream, and return each epoch's "loss" and "validation_loss".

        Training goes on from the present weights, and from the optimizer's state if `optimizer` is equal to
        the last one. `validation` is a fraction to hold out, (x, y), (x, y, w) or a Stream. Event weights
        are scaled to a mean of 1. One update averages `accumulate` batches. `schedule(epoch)` multiplies
        the learning rate. `callback(net, history)` runs after each epoch, and may return True to stop.
        `communicator` is mpi4py's, and `buffer_size` is the bytes of a stream that are held at a time.
        """

        def make_plan() -> Plan:
            return Plan(
                Recipe(optimizer, l1, l2, clip_norm, clip_value),
                epochs,
                batch_size,
                accumulate,
                shuffle,
                balance_classes,
                buffer_size,
                progress,
                schedule,
                early_stopping,
                callback,
                checkpoint if isinstance(checkpoint, Checkpoint | None) else Checkpoint(checkpoint),
            )

        with self._lock:
            self._trainer.require_idle("fit")
            return train(self, self._trainer, make_plan, (x, y, sample_weight), validation, communicator)

    def predict(self, x: ArrayLike, batch_size: int | None = None) -> np.ndarray:
        """Scores of shape (samples, *output_shape), after the loss's sigmoid or softmax.

        `batch_size` is the most samples to work on at once. An array on the architecture's device gives one.
        """
        with self._lock:
            return self._predictor.predict(x, batch_size)

    def evaluate(self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The loss as `fit` reports it for a validation set."""
        with self._lock:
            return self._trainer.evaluate(x, y, sample_weight)

    def gradients(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        l1: float = 0.0,
        l2: float = 0.0,
    ) -> tuple[float, dict[str, np.ndarray]]:
        """One batch's loss in training mode, and its gradient by each trainable weight. Changes nothing."""
        with self._lock:
            return self._trainer.gradients(x, y, sample_weight, Recipe(_ADAM, l1, l2))

    def get_weights(self) -> dict[str, np.ndarray]:
        """Copies of the weights and running statistics, in PyTorch's axis order."""
        with self._lock:
            return self._core.unpack(self._core.values)

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace any of the arrays that `get_weights` names. If one is refused, none is changed."""
        if not isinstance(weights, Mapping):
            raise TypeError(f"weights must be a dict like get_weights()'s, not a {type(weights).__name__}")
        with self._lock:
            self._core.pack(self._core.values, weights)

    def reinitialize(self, seed: int | None = None) -> None:
        """Start again, as a new net with this seed or the same one. Frozen layers keep their weights."""
        with self._lock:
            self._trainer.require_idle("reinitialize")
            self._core.seed = self.seed if seed is None else checks.whole("seed", seed, 0)
            self._core.initialize(keep_frozen=True)
            self._adopt(self._core)

    def reset_optimizer(self) -> None:
        """Make the next `fit` start its optimizer afresh, even if that is equal to the last one."""
        with self._lock:
            self._trainer.require_idle("reset_optimizer")
            self._trainer.use(None)

    def freeze(self, *names: int | str) -> None:
        """Stop training the named layers, such as 0 or "2.body.1", or all of them. Resets the optimizer."""
        self._set_trainable(names, False)

    def unfreeze(self, *names: int | str) -> None:
        """Undo `freeze`."""
        self._set_trainable(names, True)

    def _set_trainable(self, names: Sequence[int | str], trainable: bool) -> None:
        with self._lock:
            self._trainer.require_idle("freeze")
            known = dict.fromkeys(node.name for node in walk(self._core.graph.nodes))
            chosen = {choose("layer", str(name), known) for name in names} or set(known)
            arguments = self._arguments()
            arguments["layers"] = _with_trainable(self.layers, "", chosen, trainable)
            arguments["state"] = replace(arguments["state"], optimizer=None)
            self._adopt(DeepNet(**arguments)._core)

    def summary(self) -> str:
        """Print a table of the layers, and return it."""
        print(table := str(self))
        return table

    def profile(
        self, batch_size: int = 128, training: bool = True, optimizer: Optimizer = _ADAM, steps: int = 10
    ) -> list[tuple[str, float]]:
        """The name and mean seconds of each launch in one step on random data. The net does not change."""
        batch_size, steps = checks.whole("batch_size", batch_size), checks.whole("steps", steps)
        twin = self.to(self.architecture)
        x = np.random.default_rng(0).standard_normal((batch_size, *self.input_shape), self.dtype)
        if training:
            program = twin._trainer.rehearsal(x, Recipe(optimizer), steps + 1)
        else:
            program = record_prediction(twin._core, batch_size)
            self.architecture.assign(program.recording.source, x)
        program.run()
        return program.profile(steps)

    def to(self, architecture: type[Architecture] | str, **options: Any) -> "DeepNet":
        """An independent copy, with the optimizer's state. `options` are dtype, threads and scratch_limit."""
        for name in options:
            choose("option", name, ("dtype", "threads", "scratch_limit"))
        options["architecture"] = architecture
        return DeepNet(**self._arguments() | options)

    def save(self, path: formats.PathLike) -> None:
        """Write a .safetensors, .onnx or TMVA .xml file. An earlier file stays whole until the new one is."""
        with self._lock:
            formats.save(self, path)

    def _arguments(self) -> dict[str, Any]:
        """What the constructor needs to make a copy."""
        with self._lock:
            core = self._core
            return {
                "architecture": core.architecture,
                "input_shape": self.input_shape,
                "layers": self.layers,
                "loss": self.loss,
                "dtype": core.dtype.name,
                "seed": core.seed,
                "threads": core.workspace.threads,
                "scratch_limit": core.workspace.scratch_limit,
                "initializer": core.initializer,
                "pipeline": core.pipeline,
                "state": core.state(),
            }

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments()

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        DeepNet.__init__(self, **arguments)

    def __str__(self) -> str:
        return summarize(self._core)

    def __repr__(self) -> str:
        shapes = f"{self.input_shape} -> {self.output_shape}"
        return f"<DeepNet {shapes}, {len(self.layers)} layers, on {self.architecture.__name__}>"

    def _recover_from_fork(self) -> None:
        """Another thread may have been inside the net, and does not exist in this process."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
            return
        self._lock, core = threading.RLock(), self._core
        self._trainer.roll_back()
        core.workspace = Workspace(core.workspace.threads, core.workspace.scratch_limit)
        self._adopt(core)


def _check_pipeline(pipeline: "Pipeline | None", input_shape: Shape) -> None:
    if pipeline is None:
        return
    from .data.pipeline import Pipeline, total_size

    if not isinstance(pipeline, Pipeline):
        raise TypeError(f"pipeline must be one such as Pipeline(transforms=[...]), not {pipeline!r}")
    if (named := total_size(pipeline.features)) not in (0, taken := math.prod(input_shape)):
        raise ValueError(f"the pipeline names {named} variables, but the net takes {taken}")


def _with_trainable(
    layers: Sequence[Layer], prefix: str, chosen: set[str] | None, trainable: bool
) -> list[Layer]:
    """`chosen` is None inside a chosen Residual."""
    changed = []
    for index, layer in enumerate(layers):
        name = f"{prefix}{index}"
        inside = None if chosen is None or name in chosen else chosen
        if isinstance(layer, Residual):
            branches = layer.branches.items()
            body, shortcut = (_with_trainable(b, f"{name}.{key}.", inside, trainable) for key, b in branches)
            layer = replace(layer, body=body, shortcut=shortcut)
        elif isinstance(layer, WeightedLayer) and inside is None:
            layer = replace(layer, trainable=trainable)
        changed.append(layer)
    return changed


def _recover_nets() -> None:
    for net in list(_NETS):
        net._recover_from_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_nets)
