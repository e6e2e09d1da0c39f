"""Object code on disk, shared by every process of a user."""

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

import llvmlite
import platformdirs

from ...interface import random
from . import host

_DIGEST_BYTES = 32


@functools.cache
def _sources_digest() -> bytes:
    package = Path(__file__).parent.parent
    files = [
        *sorted(package.glob("native/*.py")),
        *sorted(package.glob("routines/*.py")),
        Path(random.__file__),
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


def folder() -> Path:
    """Named after all that the code depends on, so an upgrade or another processor never meets stale code."""
    root = os.environ.get("ARCHNET_CACHE") or platformdirs.user_cache_dir("archnet")
    key = _sources_digest() + f"{llvmlite.__version__} {host.processor()}".encode()
    return Path(root, hashlib.sha256(key).hexdigest()[:20])


def read(symbol: str) -> bytes | None:
    """The code, or None if it is absent or damaged."""
    try:
        stored = (folder() / symbol).read_bytes()
    except OSError:
        return None
    code = stored[_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == stored[:_DIGEST_BYTES] else None


def write(symbol: str, code: bytes) -> None:
    """Keep the code if there is anywhere to keep it."""
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as staging:
            Path(staging, symbol).write_bytes(hashlib.sha256(code).digest() + code)
            os.replace(Path(staging, symbol), folder() / symbol)
