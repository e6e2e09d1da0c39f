"""Each library at each of its promising settings. A library is imported only in its own process."""

from dataclasses import dataclass, field
from typing import Any

from ..job import TASKS

OURS = "ours"


@dataclass(frozen=True)
class Entry:
    library: str  # the module here, whose `Runner` takes a job and the options
    tasks: tuple[str, ...] = tuple(TASKS)
    options: dict[str, Any] = field(default_factory=dict)
    slow_to_start: bool = False


ENTRIES = {
    OURS: Entry("ours"),
    "torch-eager": Entry("pytorch"),
    "torch-channels-last": Entry("pytorch", options={"channels_last": True}),
    "torch-compiled": Entry("pytorch", ("train", "predict", "batch"), {"compiled": True}, slow_to_start=True),
    "jax-jit": Entry("xla"),
    "jax-scan": Entry("xla", ("train",), {"scan": True}),
    "onnxruntime": Entry("onnx_runtime", ("predict", "batch", "event")),
    "tmva-serial": Entry("tmva", ("train", "predict"), slow_to_start=True),
    "tmva-pool": Entry("tmva", ("train",), {"pool": True}, slow_to_start=True),
    "tmva-blas": Entry("tmva", ("train",), {"blas": True}, slow_to_start=True),
}
