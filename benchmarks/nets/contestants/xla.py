"""JAX, channels-last, with a whole step or a whole epoch in one compiled call."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ...timing import Repeatable
from ..job import LEARNING_RATE, Job
from .base import Contestant, NotApplicable, Predictor

Arrays = dict[str, Any]
Layer = dict[str, Any]

_ACTIVATIONS: dict[str, Any] = {"identity": lambda x: x, "gelu": partial(jax.nn.gelu, approximate=False)}
_STATISTICS = ("running_mean", "running_var")
_SCAN_UP_TO = 1e9  # flops in a step. A scan saves a call's overhead, but XLA convolves far slower in one.


def _convolve(layer: Layer, arrays: Arrays, x: Any) -> Any:
    axes = "DHW"[-len(layer["kernel"]) :]
    y = lax.conv_general_dilated(
        *(x, arrays["weight"], layer["stride"], [(pad, pad) for pad in layer["padding"]]),
        rhs_dilation=layer["dilation"],
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=layer["groups"],
    )
    return y + arrays["bias"]


def _pool(layer: Layer, x: Any) -> Any:
    kernel, outputs, largest = layer["kernel"], layer["output"][1:], layer["kind"] == "MaxPool"
    if kernel == layer["stride"] and not any(layer["padding"]):
        # Reducing a reshaped array has a much faster gradient than a general window.
        pairs = list(zip(outputs, kernel, strict=True))
        x = x[:, *(slice(count * size) for count, size in pairs)]
        tiles = x.reshape(len(x), *(extent for pair in pairs for extent in pair), -1)
        return (jnp.max if largest else jnp.mean)(tiles, axis=tuple(range(2, tiles.ndim - 1, 2)))
    window = (1, *kernel, 1), (1, *layer["stride"], 1), [(pad, pad) for pad in (0, *layer["padding"], 0)]
    if largest:
        return lax.reduce_window(x, -jnp.inf, lax.max, *window)
    return lax.reduce_window(x, 0.0, lax.add, *window) / math.prod(kernel)


def _normalize(layer: Layer, arrays: Arrays, running: Arrays, x: Any, training: bool) -> tuple[Any, Arrays]:
    mean, variance = (running[name] for name in _STATISTICS)
    if training:
        axes, rows = tuple(range(x.ndim - 1)), x.size // x.shape[-1]
        mean, variance = x.mean(axes), x.var(axes)
        seen = dict(zip(_STATISTICS, (mean, variance * rows / (rows - 1)), strict=True))
        running = {name: old + layer["momentum"] * (seen[name] - old) for name, old in running.items()}
    return (x - mean) * (arrays["weight"] * lax.rsqrt(variance + layer["epsilon"])) + arrays["bias"], running


def _recur(layer: Layer, arrays: Arrays, x: Any) -> Any:
    def step(state: tuple[Any, Any], p: Any) -> tuple[tuple[Any, Any], Any]:
        h, c = state
        s = h @ arrays["weight_hh"] + arrays["bias_hh"]
        if layer["kind"] == "LSTM":
            i, f, g, o = jnp.split(p + s, 4, axis=1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
        elif layer["kind"] == "GRU":
            r, z = jnp.split(jax.nn.sigmoid((p + s)[:, : 2 * units]), 2, axis=1)
            h = (1 - z) * jnp.tanh(p[:, 2 * units :] + r * s[:, 2 * units :]) + z * h
        else:
            h = jnp.tanh(p + s)
        return (h, c), h

    units = layer["output"][-1]
    start = jnp.zeros((len(x), units), x.dtype)
    (last, _), states = lax.scan(
        step, (start, start), x.swapaxes(0, 1) @ arrays["weight_ih"] + arrays["bias_ih"]
    )
    return states.swapaxes(0, 1) if layer["return_sequence"] else last


class Runner(Contestant):
    def __init__(self, job: Job, scan: bool = False) -> None:
        super().__init__(job)
        self.images = any(layer["kind"] == "Conv" for layer in job.layers)
        if scan and self.images and job.step_flops > _SCAN_UP_TO:
            raise NotApplicable("lax.scan slows large convolutions")
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", job.dtype == "float64")
        self.version, self.scan = f"JAX {jax.__version__}", scan

    def _start(self) -> tuple[list[Arrays], list[Arrays]]:
        """The parameters, with outputs on their last axis, and the running statistics."""
        parameters, statistics = [], []
        for arrays in self.job.weights():
            statistics.append({name: jnp.array(arrays.pop(name)) for name in _STATISTICS if name in arrays})
            parameters.append(
                {
                    name: jnp.array(a.transpose(*range(2, a.ndim), 1, 0) if a.ndim > 1 else a)
                    for name, a in arrays.items()
                }
            )
        return parameters, statistics

    def _arranged(self, x: Any) -> Any:
        return jnp.moveaxis(x, 1, -1) if self.images else jnp.asarray(x)

    def _forward(self, parameters: Any, statistics: Any, x: Any, training: bool) -> tuple[Any, list[Arrays]]:
        updated = []
        for layer, arrays, running in zip(self.job.layers, parameters, statistics, strict=True):
            match layer["kind"]:
                case "Dense":
                    x = x @ arrays["weight"] + arrays["bias"]
                case "Conv":
                    x = _convolve(layer, arrays, x)
                case "MaxPool" | "AveragePool":
                    x = _pool(layer, x)
                case "BatchNorm":
                    x, running = _normalize(layer, arrays, running, x, training)
                case "Flatten":
                    x = (jnp.moveaxis(x, -1, 1) if self.images else x).reshape(len(x), -1)
                case _:
                    x = _recur(layer, arrays, x)
            x = (_ACTIVATIONS.get(layer["activation"]) or getattr(jax.nn, layer["activation"]))(x)
            updated.append(running)
        return x[:, 0], updated

    def _step(self, state: Any, x: Any, y: Any, rows: Any) -> Any:
        parameters, statistics, mean, square, count = state

        def loss(parameters: Any) -> tuple[Any, Any]:
            logits, updated = self._forward(parameters, statistics, x[rows], True)
            return jnp.mean(jax.nn.softplus(logits) - logits * y[rows]), updated

        gradients, statistics = jax.grad(loss, has_aux=True)(parameters)
        count += 1
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradients)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradients)
        rate, growth = LEARNING_RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
        parameters = jax.tree.map(
            lambda w, m, s: w - rate * m / (jnp.sqrt(s * growth) + 1e-8), parameters, mean, square
        )
        return parameters, statistics, mean, square, count

    def _epoch(self, state: Any, x: Any, y: Any, batches: Any) -> Any:
        return lax.scan(lambda state, rows: (self._step(state, x, y, rows), None), state, batches)[0]

    def trainer(self) -> Repeatable:
        (events, labels), (parameters, statistics) = self.job.training_set(), self._start()
        x, y, rng = self._arranged(events), jnp.array(labels, events.dtype), np.random.default_rng(0)
        moments = (jax.tree.map(jnp.zeros_like, parameters) for _ in range(2))
        state = (parameters, statistics, *moments, jnp.zeros((), events.dtype))
        advance = jax.jit(self._epoch if self.scan else self._step, donate_argnums=0)

        def train(epochs: int) -> None:
            nonlocal state
            for _ in range(epochs):
                batches = rng.permutation(len(events)).astype("int32").reshape(-1, self.job.batch)
                for rows in [batches] if self.scan else batches:
                    state = advance(state, x, y, rows)
            jax.block_until_ready(state)

        return train

    def predictor(self) -> Predictor:
        weights = self._start()
        scores = jax.jit(lambda x: jax.nn.sigmoid(self._forward(*weights, self._arranged(x), False)[0]))
        return lambda x: np.asarray(scores(x))
