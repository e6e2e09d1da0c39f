"""archnet, through its public calls and with its defaults."""

import numpy as np

import dnn

from ...timing import Repeatable
from ..job import LEARNING_RATE, Job
from .base import Contestant, Predictor


class Runner(Contestant):
    def __init__(self, job: Job, architecture: str = "cpu") -> None:
        super().__init__(job)
        self.net = dnn.load(job.file("model.safetensors"), architecture, threads=job.threads)
        self.version = f"archnet on {self.net.architecture.describe()}"

    def trainer(self) -> Repeatable:
        (x, y), batch, adam = self.job.training_set(), self.job.batch, dnn.Adam(LEARNING_RATE)
        return lambda epochs: self.net.fit(
            x, y, epochs=epochs, batch_size=batch, optimizer=adam, progress=False
        )

    def predictor(self) -> Predictor:
        return self.net.predict

    def set_predictor(self, x: np.ndarray) -> Predictor:
        return self.net.predict
