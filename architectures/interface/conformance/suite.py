"""The checks that users call."""

from collections.abc import Sequence
from functools import partial

from numpy.typing import DTypeLike

from ..architecture import Architecture
from ..declaration import KERNELS, REALS
from ..names import choose
from .cases import CASES
from .programs import check_programs
from .rejections import check_rejections
from .trial import ConformanceError, trials_of


def check_kernel(architecture: type[Architecture], name: str, dtypes: Sequence[DTypeLike] = REALS) -> None:
    """Raise ConformanceError, with the sizes, at the first call of one kernel that goes wrong."""
    if choose("kernel", name, KERNELS) not in CASES:
        raise ConformanceError(f"the table has no case for {name}")
    for trial in trials_of(CASES[name]):
        for dtype in dtypes:
            for shift in (0, 1):
                try:
                    trial.check(architecture, dtype, shift)
                except ConformanceError:
                    raise
                except Exception as error:
                    raise trial.failure(architecture, dtype, shift, f"raised {error!r}") from error
    check_rejections(architecture, CASES[name])


def check_architecture(architecture: type[Architecture], dtypes: Sequence[DTypeLike] = REALS) -> None:
    """Check every kernel against Reference, and the replay of programs.

    Raises one ConformanceError that has a line for each faulty kernel.
    """
    architecture.require()
    checks = [partial(check_kernel, architecture, name, dtypes) for name in KERNELS]
    failures = []
    for check in (*checks, partial(check_programs, architecture)):
        try:
            check()
        except ConformanceError as failure:
            failures.append(failure)
    if failures:
        raise ConformanceError("\n".join(map(str, failures))) from failures[0].__cause__
