"""One weight file scored by `dnn.load(...).predict` and by TMVA::Reader's loop in C++.

ARCHNET_ROOT_PYTHON names a Python that has ROOT, if this one has not.
"""

import argparse
import math
import statistics
import tempfile
from pathlib import Path

import numpy as np

import dnn

from . import root_reader
from .output import figure, print_table
from .timing import repeating, seconds_of

_HIGGS_LAYOUT = "DENSE|64|TANH,DENSE|64|TANH,DENSE|64|TANH,DENSE|64|TANH,DENSE|1|LINEAR"
_NETS = {
    "higgs": (_HIGGS_LAYOUT, []),
    "higgs-gauss": (_HIGGS_LAYOUT, [dnn.Gaussianize()]),
    "small-norm": ("DENSE|16|RELU,DENSE|12|TANH,DENSE|1|LINEAR", [dnn.Normalize()]),
}


def _events(count: int, variables: int) -> np.ndarray:
    return np.random.default_rng(0).lognormal(0, 0.4, (count, variables)).astype(np.float32)


def _write_nets(folder: str) -> list[Path]:
    """The net of ROOT's Higgs tutorial, without and with its transform, and a small one."""
    paths = []
    for name, (layout, transforms) in _NETS.items():
        pipeline = dnn.Pipeline(transforms=transforms).fit(_events(10_000, 7), np.zeros(10_000))
        paths.append(Path(folder, f"{name}.xml"))
        dnn.DeepNet("cpu", (7,), layout, loss="binary_cross_entropy", pipeline=pipeline).save(paths[-1])
    return paths


def _compare(path: Path, events: int, threads: int | None) -> list[str]:
    net = dnn.load(path, threads=threads)
    x = _events(events, math.prod(net.input_shape))
    scores = net.predict(x)
    ours = statistics.median(seconds_of(repeating(lambda: net.predict(x))) for _ in range(5))
    expected, theirs = root_reader.score({path: x})[path]
    error = np.abs(scores - expected).max() / np.abs(expected).max()
    return [path.stem, figure(theirs), figure(ours), figure(theirs / ours, "x"), f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="weight files, instead of the three built in")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, help="for archnet; the Reader's loop has one")
    options = parser.parse_args()
    if not root_reader.has_root():
        parser.error("set ARCHNET_ROOT_PYTHON to a Python that has ROOT")
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            _compare(path, options.events, options.threads) for path in options.files or _write_nets(folder)
        ]
    print_table(["File", "Reader, s", "archnet, s", "Speed-up", "Largest difference"], rows)


if __name__ == "__main__":
    main()
