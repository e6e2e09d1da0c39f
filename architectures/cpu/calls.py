"""Kernels called on the class. Checking and planning cost far more than a small kernel, so both are kept."""

import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..interface import Recording, Workspace
from ..interface.declaration import Declaration
from .native import host
from .player import Player
from .program import CpuProgram

if TYPE_CHECKING:
    from ..interface import Architecture

_MOST_PLANS = 32
_MOST_KEPT_BYTES = 16 << 20


def _identity(value: Any) -> tuple[Any, ...]:
    """All that a check or a plan can depend on. It keeps no array alive."""
    if isinstance(value, np.ndarray):
        return value.__array_interface__["data"], value.shape, value.strides, value.dtype
    return type(value), repr(value) if value == 0 else value  # 0.0 and -0.0 are equal, but not the same


class _Calls(threading.local):
    def __init__(self) -> None:
        self._players: dict[Hashable, Player] = {}
        self._workspace = Workspace()

    def run(
        self,
        architecture: "type[Architecture]",
        kernel: Declaration,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        try:
            key: Hashable = (
                architecture,
                kernel,
                host.vector_unit(),
                *kwargs,
                *map(_identity, (*args, *kwargs.values())),
            )
            player = self._players.pop(key, None)
        except (TypeError, ValueError):  # not a value that any kernel takes, as the check will say
            key = player = None
        if player is None:
            launch = kernel.bind(architecture, args, kwargs)
            player = CpuProgram(architecture, Recording([launch], self._workspace)).player
        player.play(1, 0)
        if player.tape.nbytes > _MOST_KEPT_BYTES:
            self._players.clear()
            self._workspace.memory = None
        elif key is not None:
            self._players[key] = player
            if len(self._players) > _MOST_PLANS:
                del self._players[next(iter(self._players))]


CALLS = _Calls()
