"""Train a CNN on Zalando's Fashion-MNIST, as installed by Debian's dataset-fashion-mnist."""

import argparse
import gzip
from pathlib import Path

import numpy as np

import dnn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
parser.add_argument("--architecture", default="cpu")
parser.add_argument("--epochs", type=int, default=3)
arguments = parser.parse_args()


def read(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((arguments.folder / name).read_bytes()), np.uint8, offset=header)


def images_and_labels(part: str) -> tuple[np.ndarray, np.ndarray]:
    images = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    return images / np.float32(255), read(f"{part}-labels-idx1-ubyte.gz", 8)


net = dnn.DeepNet(
    arguments.architecture,
    (1, 28, 28),
    [
        dnn.Conv(32, 3, padding="same", activation="relu"),
        dnn.MaxPool(2),
        dnn.Conv(64, 3, padding="same", activation="relu"),
        dnn.MaxPool(2),
        dnn.Flatten(),
        dnn.Dense(128, activation="relu"),
        dnn.Dense(10),
    ],
    loss="softmax_cross_entropy",
)
net.fit(*images_and_labels("train"), epochs=arguments.epochs, batch_size=128, optimizer=dnn.Adam(1e-3))
x, y = images_and_labels("t10k")
print(f"test accuracy: {np.mean(net.predict(x).argmax(axis=1) == y):.4f}")
