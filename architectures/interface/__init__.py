"""What every architecture implements, and all that a network may know about one."""

from .activation import IDENTITY, RELU, SIGMOID, TANH, Activation
from .architecture import Architecture, ArchitectureUnavailable, implementations_in
from .cell import Cell
from .declaration import KERNELS, Array, Launch
from .geometry import Window
from .kernels import Kernels
from .program import Pause, Program, Recorder, Recording, Workspace

__all__ = [
    "IDENTITY",
    "KERNELS",
    "RELU",
    "SIGMOID",
    "TANH",
    "Activation",
    "Architecture",
    "ArchitectureUnavailable",
    "Array",
    "Cell",
    "Kernels",
    "Launch",
    "Pause",
    "Program",
    "Recorder",
    "Recording",
    "Window",
    "Workspace",
    "implementations_in",
]
