"""PyTorch, with fused Adam, denormals flushed, and batch norm folded for prediction."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fusion

from ...timing import Repeatable, repeating
from ..job import LEARNING_RATE, Job
from .base import Contestant, NotApplicable, Predictor

_ACTIVATIONS: dict[str, Any] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}
_CHANNELS_LAST = {3: torch.channels_last, 4: torch.channels_last_3d}  # by a sample's number of axes


class _States(nn.Module):
    def __init__(self, cell: nn.Module, sequence: bool) -> None:
        super().__init__()
        self.cell, self.sequence = cell, sequence

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        states = self.cell(x)[0]
        return states if self.sequence else states[:, -1]


def _module(layer: dict[str, Any]) -> nn.Module:
    kind, x, y = layer["kind"], layer["input"], layer["output"]
    suffix = f"{max(len(x) - 1, 1)}d"
    if kind == "Dense":
        return nn.Linear(x[-1], y[-1])
    if kind == "Flatten":
        return nn.Flatten()
    if kind == "BatchNorm":
        return getattr(nn, kind + suffix)(x[0], layer["epsilon"], layer["momentum"])
    if kind in ("RNN", "LSTM", "GRU"):
        return _States(getattr(nn, kind)(x[1], y[-1], batch_first=True), layer["return_sequence"])
    window = [tuple(layer[name]) for name in ("kernel", "stride", "padding")]
    if kind == "Conv":
        return getattr(nn, kind + suffix)(x[0], y[0], *window, tuple(layer["dilation"]), layer["groups"])
    return getattr(nn, {"MaxPool": "MaxPool", "AveragePool": "AvgPool"}[kind] + suffix)(*window)


def build(job: Job) -> nn.Sequential:
    model = nn.Sequential()
    for layer, arrays in zip(job.layers, job.weights(), strict=True):
        module = _module(layer).to(getattr(torch, job.dtype))
        prefix, suffix = ("cell.", "_l0") if isinstance(module, _States) else ("", "")
        module.load_state_dict(
            {prefix + name + suffix: torch.from_numpy(array) for name, array in arrays.items()}
        )
        model.append(module)
        if layer["activation"] != "identity":
            model.append(_ACTIVATIONS[layer["activation"]]())
    return model


def _folded(model: nn.Sequential) -> nn.Sequential:
    modules: list[Any] = []
    module: Any
    for module in copy.deepcopy(model).eval():
        normalizes = isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d)
        if normalizes and isinstance(modules[-1], nn.Conv1d | nn.Conv2d | nn.Conv3d):
            modules[-1] = fusion.fuse_conv_bn_eval(modules[-1], module)
        else:
            modules.append(module)
    return nn.Sequential(*modules, nn.Sigmoid()).eval()


class Runner(Contestant):
    def __init__(self, job: Job, channels_last: bool = False, compiled: bool = False) -> None:
        super().__init__(job)
        self.version, self.compiled = f"PyTorch {torch.__version__}", compiled
        self.format = _CHANNELS_LAST.get(len(job.input_shape)) if channels_last or compiled else None
        if channels_last and self.format is None:
            raise NotApplicable("channels-last is for images and volumes")
        torch.set_flush_denormal(True)  # first, so that the pool's threads inherit it
        torch.set_num_threads(job.threads)
        self.model = build(job)

    def _arranged(self, tensors: Any) -> Any:
        return tensors.to(memory_format=self.format) if self.format else tensors

    def trainer(self) -> Repeatable:
        events, labels = self.job.training_set()
        x, y = (
            self._arranged(torch.from_numpy(events)),
            torch.from_numpy(labels.astype(events.dtype)[:, None]),
        )
        model = self._arranged(self.model)
        optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)

        def loss(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            return nn.functional.binary_cross_entropy_with_logits(model(x), y)

        if self.compiled:
            torch.compiler.reset()
        objective = torch.compile(loss, dynamic=False) if self.compiled else loss

        def epoch() -> None:
            for rows in torch.randperm(len(x)).split(self.job.batch):
                optimizer.zero_grad()
                objective(self._arranged(x.index_select(0, rows)), y.index_select(0, rows)).backward()
                optimizer.step()

        return repeating(epoch)

    def _predictor(self, compiled: bool) -> Predictor:
        model = self._arranged(_folded(self.model))
        if compiled:
            torch.compiler.reset()
            model = torch.compile(model, dynamic=False, options={"freezing": True})

        def predict(x: np.ndarray) -> np.ndarray:
            with torch.inference_mode():
                return model(self._arranged(torch.from_numpy(x))).numpy()

        return predict

    def predictor(self) -> Predictor:
        return self._predictor(self.compiled)

    def plain_predictor(self) -> Predictor:
        return self._predictor(False)
