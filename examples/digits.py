"""Train a small CNN on scikit-learn's handwritten digits, and check Cpu against Reference."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import dnn
from architectures import Cpu, Reference

digits = load_digits()
images = digits.images[:, None] / 16  # (samples, channels, height, width)
x, x_test, y, y_test = train_test_split(images, digits.target, test_size=0.2, random_state=0)

net = dnn.DeepNet(
    Cpu,
    (1, 8, 8),
    [
        dnn.Conv(16, 3, padding="same", bias=False),
        dnn.BatchNorm(activation="relu"),
        dnn.MaxPool(2),
        dnn.Flatten(),
        dnn.Dense(64, activation="relu"),
        dnn.Dropout(0.2),
        dnn.Dense(10),
    ],
    loss="softmax_cross_entropy",
)
net.summary()
net.fit(x, y, epochs=30, batch_size=32, optimizer=dnn.Adam(3e-3), schedule=dnn.CosineDecay(30))

scores = net.predict(x_test)
print(f"held-out accuracy: {np.mean(scores.argmax(axis=1) == y_test):.3f}")

difference = abs(net.to(Reference).predict(x_test[:16]) - scores[:16]).max()
if not difference < 1e-5:
    raise SystemExit(f"Reference and Cpu disagree by {difference:.1e}")
print(f"Reference and Cpu agree: their scores differ by at most {difference:.1e}")
