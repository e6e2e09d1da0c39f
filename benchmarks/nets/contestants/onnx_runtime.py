"""ONNX Runtime, with all its graph optimisations."""

from pathlib import Path

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as MissingOperator

from ..job import Job
from .base import Contestant, NotApplicable, Predictor


class Runner(Contestant):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.version = f"ONNX Runtime {onnxruntime.__version__}"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = job.threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        model = Path(job.file("model.onnx")).read_bytes()
        try:
            self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except MissingOperator:
            raise NotApplicable(f"an operator is missing in {job.dtype}") from None

    def predictor(self) -> Predictor:
        session = self.session
        name, outputs = session.get_inputs()[0].name, [session.get_outputs()[0].name]
        return lambda x: session.run(outputs, {name: x})[0]
