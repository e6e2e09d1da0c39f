"""Model files. The suffix picks the format, and each format is imported when it is first used."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from architectures import Architecture

    from ..layers import Layer
    from ..net import DeepNet

PathLike = str | os.PathLike[str]
FORMATS = {".safetensors": "native", ".xml": "tmva", ".onnx": "onnx"}


def _format_of(path: PathLike) -> ModuleType:
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path}: a model file's name must end in {' or '.join(FORMATS)}")
    return import_module(f".{FORMATS[suffix]}", __name__)


def save(net: "DeepNet", path: PathLike) -> None:
    _format_of(path).write(net, path)


def load(
    path: PathLike,
    architecture: "type[Architecture] | str" = "cpu",
    *,
    custom_layers: "Sequence[type[Layer]]" = (),
    **options: Any,
) -> "DeepNet":
    """Open a .safetensors model or a TMVA .xml file. `options` are dtype, threads and scratch_limit.

    A file can name only the built-in layers and the classes in `custom_layers`.
    """
    if Path(path).suffix.lower() == ".onnx":
        raise ValueError(f"{path}: ONNX files can be written, but not read")
    if Path(path).suffix.lower() == ".safetensors":
        options["custom_layers"] = custom_layers
    return _format_of(path).read(path, architecture, **options)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Give a new file to write, which replaces `path` once it is whole and on the disk."""
    target = Path(path).resolve()  # through a link, which stays one
    partial = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        partial.touch(exist_ok=False)
        if target.is_file():
            shutil.copymode(target, partial)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename == str(partial):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if partial.exists():
            partial.unlink()
