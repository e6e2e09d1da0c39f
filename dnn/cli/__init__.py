"""The `dnn` command. Nothing heavy is imported until the arguments have been read."""

import io
import os
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any

from .arguments import build_parser

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    command = options.pop("command")
    communicator: Any = None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not fit the terminal's encoding
    try:
        from . import commands

        if options.pop("mpi", False):
            options["communicator"] = communicator = commands.world()
        getattr(commands, command)(**options)
        sys.stdout.flush()
        return 0
    except KeyboardInterrupt:
        resumable = command == "train" and os.path.exists(f"{options['output']}.checkpoint")
        message, status = (
            "interrupted" + "; add --resume to go on from the checkpoint" * resumable,
            INTERRUPTED,
        )
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return 1
    except Exception as error:
        message, status = _explain(error), 1
    parallel = communicator is not None and communicator.Get_size() > 1
    if parallel and communicator.Get_rank():
        time.sleep(1)  # if all ranks met this mistake, rank 0 alone reports it
    print(f"dnn {command}: {message}", file=sys.stderr, flush=True)
    if parallel:
        time.sleep(0.2)  # the launcher drops output that is on its way when the job ends
        communicator.Abort(status)  # the other ranks would wait for this one for ever
    return status


def _explain(error: Exception) -> str:
    """One message for a mistake in the input or the set-up, and a traceback for a fault of the program."""
    from architectures.interface import ArchitectureUnavailable

    from ..workflow.outputs import printable

    if isinstance(error, OSError) and error.filename and error.strerror:
        return printable(f"error: {error.filename}: {error.strerror}")
    if isinstance(error, MemoryError):
        return f"error: out of memory ({error}); a smaller --memory, --batch-size or net needs less"
    if isinstance(error, ValueError | OSError | FloatingPointError | ImportError | ArchitectureUnavailable):
        return printable(f"error: {error}")
    return "internal error\n" + "".join(traceback.format_exception(error))
