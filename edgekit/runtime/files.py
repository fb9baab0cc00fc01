"""Hashing and durable writes, with the standard library alone."""

import hashlib
import os
import tempfile
from typing import Union

StrPath = Union[str, "os.PathLike[str]"]


def sha256_file(path: StrPath) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def sync_folder(path: StrPath) -> None:
    """Make the renames inside a folder survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomic(path: StrPath, data: bytes, mode: int = 0o644) -> None:
    """Replace a file so that a crash leaves either the old content or the new."""
    folder, name = os.path.split(os.path.abspath(path))
    descriptor, partial = tempfile.mkstemp(dir=folder, prefix="." + name + ".", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, path)
    except BaseException:
        os.unlink(partial)
        raise
    sync_folder(folder)
