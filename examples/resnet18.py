"""ResNet-18 with timm's published weights, beside PyTorch. Needs torch and huggingface_hub."""

import argparse

import numpy as np
import safetensors.numpy
import torch
from huggingface_hub import hf_hub_download
from torch.nn import functional

import dnn

# Each block's name in the published file, its filters and its stride.
BLOCKS = [
    (f"layer{stage}.{block}", 32 << stage, 2 if stage > 1 and block == 0 else 1)
    for stage in (1, 2, 3, 4)
    for block in (0, 1)
]


def normalized(filters, kernel, stride, activation=None):
    return [dnn.Conv(filters, kernel, stride, kernel // 2, bias=False), dnn.BatchNorm(activation=activation)]


def resnet18(architecture, published):
    layers, names = [*normalized(64, 7, 2, "relu"), dnn.MaxPool(3, 2, 1)], {"0": "conv1", "1": "bn1"}
    for block, filters, stride in BLOCKS:
        for place, part in enumerate(["conv1", "bn1", "conv2", "bn2"]):
            names[f"{len(layers)}.body.{place}"] = f"{block}.{part}"
        for place in (0, 1):
            names[f"{len(layers)}.shortcut.{place}"] = f"{block}.downsample.{place}"
        body = normalized(filters, 3, stride, "relu") + normalized(filters, 3, 1)
        layers.append(dnn.Residual(body, normalized(filters, 1, 2) if stride == 2 else None, "relu"))
    layers += [dnn.GlobalAveragePool(), dnn.Dense(1000)]
    names[str(len(layers) - 1)] = "fc"

    # This loss has no output function, so that predict gives the logits.
    net = dnn.DeepNet(architecture, (3, 224, 224), layers, loss="mean_squared_error")
    keys = [key.rsplit(".", 1) for key in net.get_weights()]
    net.set_weights({f"{layer}.{kind}": published[f"{names[layer]}.{kind}"] for layer, kind in keys})
    return net


def pytorch_logits(published, images):
    weights = {name: torch.tensor(array) for name, array in published.items()}

    def unit(x, convolution, norm, stride):
        kernel = weights[f"{convolution}.weight"]
        arrays = (weights[f"{norm}.{kind}"] for kind in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(
            functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2), *arrays
        )

    x = functional.max_pool2d(unit(torch.tensor(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block, _, stride in BLOCKS:
        y = unit(
            unit(x, f"{block}.conv1", f"{block}.bn1", stride).relu(), f"{block}.conv2", f"{block}.bn2", 1
        )
        skipped = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
        x = (y + skipped).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"]).numpy()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--architecture", default="cpu")
parser.add_argument("--weights", help="a local model.safetensors; by default it is downloaded")
arguments = parser.parse_args()

path = arguments.weights or hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
published = safetensors.numpy.load_file(path)
images = np.random.default_rng(0).standard_normal((4, 3, 224, 224), "float32")
logits = resnet18(arguments.architecture, published).predict(images)
difference = abs(logits - pytorch_logits(published, images)).max()
print(f"logits reach {abs(logits).max():.1f}, and differ from PyTorch's by at most {difference:.1e}")
raise SystemExit(not difference < 1e-4)
