"""What a contestant's process is told about a net."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# Every task is timed in seconds for one batch of the workload's size, except the single event.
TASKS = {
    "train": "Training, for each batch",
    "predict": "Predicting a large set at the best batch size, for each of the workload's batches",
    "batch": "Predicting one batch",
    "event": "Predicting one event",
}
LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Job:
    """The folder holds the net as `model.safetensors`, `model.onnx` and `weights.npz`."""

    folder: str
    input_shape: list[int]
    batch: int
    dtype: str
    layers: list[dict[str, Any]]
    training_batches: int
    predicted_batches: int
    step_flops: float
    threads: int

    def file(self, name: str) -> str:
        return str(Path(self.folder, name))

    def weights(self) -> list[dict[str, np.ndarray]]:
        """Each layer's arrays, with PyTorch's names and axes."""
        layers: list[dict[str, np.ndarray]] = [{} for _ in self.layers]
        with np.load(self.file("weights.npz")) as saved:
            for key, array in saved.items():
                index, name = key.split(".")
                layers[int(index)][name] = array
        return layers

    def events(self, batches: int) -> np.ndarray:
        dtype: Any = np.dtype(self.dtype)
        return np.random.default_rng(0).standard_normal((batches * self.batch, *self.input_shape), dtype)

    def training_set(self) -> tuple[np.ndarray, np.ndarray]:
        x = self.events(self.training_batches)
        return x, np.random.default_rng(1).permutation(len(x)) % 2
