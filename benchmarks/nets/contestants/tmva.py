"""TMVA's MethodDL. Training is timed by its own log, which leaves out loading and validation.

It starts from its own weights, so its outputs are not compared with the others'.
"""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...timing import Stopwatch, repeating
from ..job import LEARNING_RATE, Job
from .base import Contestant, NotApplicable, Timer

_ACTIVATIONS = {"identity": "LINEAR", "relu": "RELU", "tanh": "TANH", "sigmoid": "SIGMOID"}
# An epoch's line: its number, then two losses, two times, and the events trained per second.
_EPOCH = re.compile(r"\d+ \|(?: +\S+){4} +([\d.e+]+) +\d+ *$", re.MULTILINE)
_HELPERS = """
#include <TMVA/Reader.h>
#include <TSystem.h>
#include <TTree.h>

void stop_logging() { gSystem->RedirectOutput(nullptr); }

void fill(TTree &tree, const float *rows, long count, long width) {
    std::vector<float> row(width);
    tree.Branch("x", row.data(), Form("x[%ld]/F", width));
    for (long i = 0; i < count; ++i) {
        std::copy_n(rows + i * width, width, row.data());
        tree.Fill();
    }
    tree.ResetBranchAddresses();
}

void score(TMVA::Reader &reader, float *row, const float *rows, long count, long width, float *scores) {
    auto method = dynamic_cast<TMVA::MethodBase *>(reader.FindMVA("net"));
    for (long i = 0; i < count; ++i) {
        std::copy_n(rows + i * width, width, row);
        scores[i] = reader.EvaluateMVA(method);
    }
}
"""


def _fields(layer: dict[str, Any]) -> list[Any] | None:
    kind, x, y, activation = (
        layer["kind"],
        layer["input"],
        layer["output"],
        _ACTIVATIONS.get(layer["activation"]),
    )
    if kind == "Dense" and activation:
        return ["DENSE", y[0], activation]
    if kind == "Flatten":
        return ["RESHAPE", "FLAT"]
    if kind == "BatchNorm" and activation == "LINEAR":
        return ["BNORM"]
    if kind in ("RNN", "LSTM", "GRU"):
        return [kind, y[-1], x[1], x[0], 0, int(layer["return_sequence"])]
    if "kernel" not in layer or len(x) != 3 or max(layer["groups"], *layer["dilation"]) > 1:
        return None
    window = [*layer["kernel"], *layer["stride"]]
    axes = zip(x[1:], layer["kernel"], layer["stride"], layer["padding"], strict=True)
    if any((size + 2 * padding - kernel) % stride for size, kernel, stride, padding in axes):
        return None
    if kind == "Conv" and activation:
        return ["CONV", y[0], *window, *layer["padding"], activation]
    return ["MAXPOOL", *window] if kind == "MaxPool" else None


def _layout(job: Job) -> str:
    if job.dtype != "float32":
        raise NotApplicable("TMVA computes in float32")
    entries = []
    for layer in job.layers:
        if (fields := _fields(layer)) is None:
            raise NotApplicable(f"TMVA has no such {layer['kind']}")
        entries.append("|".join(map(str, fields)))
    return ",".join(entries)


class Runner(Contestant):
    def __init__(self, job: Job, pool: bool = False, blas: bool = False) -> None:
        """Either ROOT's pool or BLAS may have the cores: together they fight."""
        super().__init__(job)
        self.layout, self.width = _layout(job), math.prod(job.input_shape)
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(job.threads if blas else 1)
        import ROOT

        self.root, self.version = ROOT, f"TMVA of ROOT {ROOT.gROOT.GetVersion()}"
        if not hasattr(ROOT, "score"):
            ROOT.gInterpreter.Declare(_HELPERS)
        if pool:
            ROOT.EnableImplicitMT(job.threads)
        self.weights = Path(job.folder, f"tmva-{os.getpid()}")
        self.weights.mkdir(exist_ok=True)

    def outputs(self) -> None:
        return None

    def timer(self, task: str) -> Timer:
        if task == "train":
            return self._training_timer()
        self._train(batches=2, epochs=1)
        return self._reading_timer()

    def _training_timer(self) -> Timer:
        batches, pace = min(self.job.training_batches, 16), math.inf

        def timer(duration: float) -> float:
            nonlocal pace
            pace = self._train(batches, epochs=max(2, round(duration / pace / batches)))
            return pace

        return timer

    def _reading_timer(self) -> Timer:
        batches, row = min(self.job.predicted_batches, 16), np.zeros(self.width, "float32")
        x = self.job.events(batches)
        reader, scores = self.root.TMVA.Reader("Silent"), np.empty(len(x), "float32")
        for index in range(self.width):
            reader.AddVariable("x", row[index:])
        reader.BookMVA("net", str(self.weights / "data/weights/job_net.weights.xml"))
        stopwatch = Stopwatch(repeating(lambda: self.root.score(reader, row, x, len(x), self.width, scores)))
        return lambda duration: stopwatch(duration) / batches

    def _train(self, batches: int, epochs: int) -> float:
        """Seconds for a batch in the fastest epoch."""
        root, batch, log = self.root, self.job.batch, self.weights / "log"
        half = -(-(batches + 1) * batch // 2)  # of each class, with one batch to validate on
        trees = [root.TTree(name, name) for name in ("signal", "background")]
        for tree, rows in zip(trees, np.array_split(self.job.events(batches + 5), 2), strict=True):
            root.fill(tree, rows, half + 1, self.width)
        shape = self.job.input_shape if len(self.job.input_shape) > 1 else [1, 1, self.width]
        strategy = (
            f"LearningRate={LEARNING_RATE},BatchSize={batch},MaxEpochs={epochs},ConvergenceSteps={epochs},"
            "TestRepetitions=1,Optimizer=ADAM"
        )
        options = (
            f"!H:V:Architecture=CPU:RandomSeed=1:ValidationSize={batch}"
            f":InputLayout={'|'.join(map(str, shape))}:Layout={self.layout}:TrainingStrategy={strategy}"
        )
        os.chdir(self.weights)
        root.gSystem.RedirectOutput(str(log), "w")
        try:
            factory = root.TMVA.Factory(
                "job", "!Color:!DrawProgressBar:Transformations=:AnalysisType=Classification"
            )
            loader = root.TMVA.DataLoader("data")
            loader.AddVariablesArray("x", self.width)
            loader.AddSignalTree(trees[0])
            loader.AddBackgroundTree(trees[1])
            loader.PrepareTrainingAndTestTree(
                "", f"nTrain_Signal={half}:nTrain_Background={half}:!CalcCorrelations"
            )
            factory.BookMethod(loader, root.TMVA.Types.kDL, "net", options)
            factory.TrainAllMethods()
        finally:
            root.stop_logging()
        return batch / max(map(float, _EPOCH.findall(log.read_text())))
