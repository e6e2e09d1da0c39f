"""ONNX Runtime, with all its graph optimisations."""

import onnxruntime

from ..job import Job
from .base import Contestant, NotApplicable, Predictor


class Runner(Contestant):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if job.dtype != "float32":
            raise NotApplicable("the exported graph is float32")
        self.version = f"ONNX Runtime {onnxruntime.__version__}"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = job.threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        self.session = onnxruntime.InferenceSession(job.file("model.onnx"), options, ["CPUExecutionProvider"])

    def predictor(self) -> Predictor:
        session = self.session
        name, outputs = session.get_inputs()[0].name, [session.get_outputs()[0].name]
        return lambda x: session.run(outputs, {name: x})[0]
