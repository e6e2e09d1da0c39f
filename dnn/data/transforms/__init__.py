"""Variable transforms: standardisation, and TMVA's N, D, P, G and U.

A transform is immutable. Made with its parameters it is ready to apply; made without, `fit` returns one
that is. `columns` limits it to some positions of the flattened sample, to which its parameters then refer.
With a `label`, a pipeline fits it to the events of that class alone.
"""

from .base import Gather, Transform, apply_chain
from .cumulative import TABLE_BINS, Cumulative, Gaussianize, Uniformize
from .linear import PCA, Decorrelate, Normalize, Standardize

__all__ = [
    "PCA",
    "TABLE_BINS",
    "TRANSFORMS",
    "Cumulative",
    "Decorrelate",
    "Gather",
    "Gaussianize",
    "Normalize",
    "Standardize",
    "Transform",
    "Uniformize",
    "apply_chain",
]

TRANSFORMS: dict[str, type[Transform]] = {
    kind.code: kind for kind in (Standardize, Normalize, Decorrelate, PCA, Gaussianize, Uniformize)
}
