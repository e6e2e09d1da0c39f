"""The same net in torch.nn.functional, with its geometry worked out independently."""

import numpy as np
import pytest

import dnn
from tests.dnn.support import BINARY, SOFTMAX

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # the tensors are tiny, and its idle threads spin
F = torch.nn.functional

_FUNCTIONS = {
    "identity": lambda x: x,
    "symmetric_relu": torch.abs,
    "gauss": lambda x: torch.exp(-x * x),
    **{name: getattr(F, name) for name in ("relu", "sigmoid", "tanh", "softsign", "gelu", "silu")},
}


def _activate(activation, x):
    if activation.name == "softmax":
        return x.softmax(activation.axis + (activation.axis >= 0))
    if activation.name in ("leaky_relu", "elu"):
        return getattr(F, activation.name)(x, activation.alpha)
    return _FUNCTIONS[activation.name](x)


def _each(value, x):
    return value if isinstance(value, tuple) else (value,) * (x.ndim - 2)


def _pairs(padding, x):
    return [p if isinstance(p, tuple) else (p, p) for p in _each(0 if padding == "valid" else padding, x)]


def _pad(x, pairs, value=0.0):
    return F.pad(x, [amount for pair in reversed(pairs) for amount in pair], value=value)


def _convolve(layer, x, weight, bias=None):
    stride, dilation, rank = np.array(_each(layer.stride, x)), np.array(_each(layer.dilation, x)), x.ndim - 2
    sizes, reach = np.array(x.shape[2:]), (np.array(weight.shape[2:]) - 1) * dilation + 1
    options = {"stride": stride.tolist(), "dilation": dilation.tolist(), "groups": layer.groups}
    if isinstance(layer, dnn.Conv):
        totals = np.maximum((np.ceil(sizes / stride).astype(int) - 1) * stride + reach - sizes, 0).tolist()
        pairs = (
            [(t // 2, t - t // 2) for t in totals] if layer.padding == "same" else _pairs(layer.padding, x)
        )
        return getattr(F, f"conv{rank}d")(_pad(x, pairs), weight, bias, **options)
    if layer.padding == "same":
        pairs = [(max(t, 0) // 2, t - max(t, 0) // 2) for t in (reach - stride).tolist()]
    else:
        extra = _each(layer.output_padding, x)
        pairs = [(a, b - e) for (a, b), e in zip(_pairs(layer.padding, x), extra, strict=True)]
    y = getattr(F, f"conv_transpose{rank}d")(x, weight, **options)
    y = _pad(_pad(y, [(0, max(-b, 0)) for _, b in pairs]), [(-a, -max(b, 0)) for a, b in pairs])
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def _pool(layer, x):
    window = _each(layer.size, x), _each(layer.stride, x), _each(layer.padding, x)
    if isinstance(layer, dnn.MaxPool):
        return getattr(F, f"max_pool{x.ndim - 2}d")(x, *window, ceil_mode=layer.ceil)
    return getattr(F, f"avg_pool{x.ndim - 2}d")(x, *window, layer.ceil, layer.count_padding)


def _normalize(layer, x, training, weight, bias, running_mean, running_var):
    values = x.flatten(1) if layer.per_activation else x
    arrays = (a.view(-1) for a in (running_mean, running_var, weight, bias))
    y = F.batch_norm(values, *arrays, training and layer.trainable, layer.momentum, layer.epsilon)
    return y.reshape(x.shape)


def _recur(layer, x, **weights):
    options = {"nonlinearity": layer.nonlinearity} if isinstance(layer, dnn.RNN) else {}
    module = getattr(torch.nn, type(layer).__name__)(x.shape[2], layer.units, batch_first=True, **options)
    named = {f"{name}_l0": weight for name, weight in weights.items()}
    states = torch.func.functional_call(module.to(x.dtype), named, x)[0]
    return states if layer.return_sequence else states[:, -1]


class Twin:
    def __init__(self, net):
        self.net = net
        self.weights = {name: torch.tensor(w) for name, w in net.get_weights().items()}
        self.trained = {name: w.requires_grad_() for name, w in self.weights.items() if "running" not in name}

    def _chain(self, layers, prefix, x, training):
        for index, layer in enumerate(layers):
            name = f"{prefix}{index}."
            own = {key.removeprefix(name): w for key, w in self.weights.items() if key.startswith(name)}
            match layer:
                case dnn.Dense():
                    x = F.linear(x, **own)
                case dnn.Conv() | dnn.ConvTranspose():
                    x = _convolve(layer, x, **own)
                case dnn.MaxPool() | dnn.AveragePool():
                    x = _pool(layer, x)
                case dnn.GlobalAveragePool():
                    x = x.flatten(2).mean(2)
                case dnn.BatchNorm():
                    x = _normalize(layer, x, training, **own)
                case dnn.RNN() | dnn.LSTM() | dnn.GRU():
                    x = _recur(layer, x, **own)
                case dnn.Activation():
                    x = _activate(layer, x)
                case dnn.Flatten():
                    x = x.flatten(1)
                case dnn.Reshape():
                    x = x.reshape(len(x), *layer.shape)
                case dnn.Permute():
                    x = x.permute(0, *(axis + 1 for axis in layer.axes)).contiguous()
                case dnn.Residual():
                    x = sum(self._chain(b, f"{name}{key}.", x, training) for key, b in layer.branches.items())
                case _:
                    raise NotImplementedError(layer)
            x = _activate(layer.activation, x) if hasattr(layer, "activation") else x
        return x

    def outputs(self, x, training):
        return self._chain(self.net.layers, "", torch.tensor(x.astype(self.net.dtype)), training)

    def predict(self, x):
        y = self.outputs(x, False).detach()
        return {BINARY: y.sigmoid(), SOFTMAX: y.softmax(-1)}.get(self.net.loss, y).numpy()

    def loss(self, x, y, w):
        outputs = self.outputs(x, True).flatten(1)
        targets = torch.tensor(y, dtype=outputs.dtype).reshape(outputs.shape)
        if self.net.loss == SOFTMAX:
            each = F.cross_entropy(outputs, targets, reduction="none")
        else:
            function = F.binary_cross_entropy_with_logits if self.net.loss == BINARY else F.mse_loss
            each = function(outputs, targets, reduction="none").mean(1)
        return (each * torch.tensor(w, dtype=outputs.dtype)).mean()

    def gradients(self, x, y, w):
        loss = self.loss(x, y, w)
        gradients = torch.autograd.grad(loss, list(self.trained.values()))
        return loss.item(), {name: g.numpy() for name, g in zip(self.trained, gradients, strict=True)}

    def get_weights(self):
        return {name: w.detach().numpy() for name, w in self.weights.items()}
