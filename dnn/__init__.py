"""Deep nets that run on interchangeable architectures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data.pipeline import Pipeline as Pipeline
    from .data.transforms import *  # noqa: F403
    from .formats import load as load
    from .layers import *  # noqa: F403
    from .net import DeepNet as DeepNet
    from .training import *  # noqa: F403

_HOMES = {
    name: home
    for home, names in {
        ".net": "DeepNet",
        ".formats": "load",
        ".layers": "Activation AveragePool BatchNorm Conv ConvTranspose Dense Dropout Flatten GRU "
        "GlobalAveragePool LSTM Layer MaxPool Permute RNN Reshape Residual",
        ".training": "Adadelta Adagrad Adam AdamW Checkpoint CosineDecay EarlyStopping ExponentialDecay "
        "RMSProp SGD StepDecay Stream TrainingDiverged",
        ".data.pipeline": "Pipeline",
        ".data.transforms": "Decorrelate Gaussianize Normalize PCA Standardize Uniformize",
        ".workflow": "convert evaluate info predict train",
    }.items()
    for name in names.split()
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line answers --help without importing NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
