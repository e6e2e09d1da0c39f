"""Events on their way from files to a net. Importing this loads no file reader."""

from .pipeline import Pipeline, Variable
from .transforms import PCA, Decorrelate, Gaussianize, Normalize, Standardize, Transform, Uniformize

__all__ = [
    "PCA",
    "Decorrelate",
    "Gaussianize",
    "Normalize",
    "Pipeline",
    "Standardize",
    "Transform",
    "Uniformize",
    "Variable",
]
