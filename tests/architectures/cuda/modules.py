"""Every module that the launch code can ask for."""

from importlib.resources import files

from architectures.cuda.kernels import product, recurrent
from architectures.cuda.source import Module

FILES = sorted(
    file.name.removesuffix(".cu")
    for file in files("architectures.cuda.kernels").iterdir()
    if file.name.endswith(".cu")
)


def variants(name, real):
    if name == "product":
        return [tile.module(real, order) for order in product.Order for tile in product.tiles(real, order)]
    if name == "recurrent":
        return [recurrent.module(real, samples) for samples in recurrent.SAMPLES]
    return [Module(name, real)]
