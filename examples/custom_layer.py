"""A gated linear unit, made of existing kernels. It trains on every architecture, and can be saved."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import dnn
from architectures.interface import SIGMOID
from dnn.layers import Parameter, WeightedLayer


@dataclass(frozen=True)
class Gate(WeightedLayer):
    """y = x * sigmoid(x @ weight.T + bias), for flat samples."""

    initial_bias: float = 0.0

    def parameters(self, x):
        (features,) = x.shape
        return {
            "weight": Parameter.of((features, features)),
            "bias": Parameter.of((features,), self.initial_bias),
        }

    def record(self, step, x):
        k, w = step.k, step.parameters["weight"]
        gate, y = step.new_y(), step.new_y()
        k.MultiplyTranspose(gate, x, w, step.parameters["bias"], then=SIGMOID)
        k.Hadamard(y, x, gate)

        def backward(dy):
            dgate, dx = step.new_y(), step.new_dx()  # dx is None if no earlier layer trains
            k.Hadamard(dgate, dy, x)
            k.ActivationFunctionBackward(dgate, dgate, gate, SIGMOID)
            k.Backward(dx, step.gradients.get("weight"), step.gradients.get("bias"), dgate, x, w)
            if dx is not None:
                k.Hadamard(dy, dy, gate)
                k.Add(dx, dx, dy)
            return dx

        return y, backward


if __name__ == "__main__":
    x = np.random.default_rng(0).normal(size=(2000, 2))
    y = x[:, 0] * x[:, 1] > 0
    net = dnn.DeepNet("cpu", (2,), [dnn.Dense(8), Gate(), dnn.Dense(1)], loss="binary_cross_entropy")
    net.fit(x, y, epochs=20, optimizer=dnn.Adam(1e-2), progress=False)
    with tempfile.TemporaryDirectory() as folder:
        net.save(path := Path(folder, "gated.safetensors"))
        loaded = dnn.load(path, "cpu", custom_layers=[Gate])
    print(f"accuracy: {np.mean((loaded.predict(x)[:, 0] > 0.5) == y):.3f}")
