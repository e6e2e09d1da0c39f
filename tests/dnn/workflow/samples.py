"""Small labelled sets, and the files that hold them."""

import csv

import numpy as np

QUICK = {"epochs": 4, "progress": False}


def events(count=2000, seed=0):
    """Sorted by class. The best possible AUC is 0.92, and `b` lies far from zero."""
    rng = np.random.default_rng(seed)
    is_signal = np.arange(count) < count // 4
    return {
        "a": rng.normal(size=count) + 1.4 * is_signal,
        "b": 1e6 + 10 * (rng.normal(size=count) - 1.4 * is_signal),
        "noise": rng.exponential(size=count),
        "label": np.where(is_signal, "signal", "other"),
    }


def write_csv(path, columns, header=True):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns)] * header + list(zip(*columns.values(), strict=True)))


def without(columns, *names):
    return {name: values for name, values in columns.items() if name not in names}
